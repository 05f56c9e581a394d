"""From an error to the one line, and the exit status, that the command gives for it."""

import sys
from typing import NamedTuple

from age_datasets import InputError
from age_datasets.errors import StorageError, is_out_of_memory
from ordcon_jax.cli.output import with_flags
from ordcon_jax.training.engine.signals import Stopped

_INTERRUPTED = 130
_NOT_IN_LIGHT = {"jax", "flax", "optax", "orbax", "jaxtyping", "psutil", "jinja2", "matplotlib"}
_NOT_IN_LIGHT |= {"scipy", "sklearn", "skimage", "onnx"}


class Failure(NamedTuple):
    message: str
    status: int = 1

    @classmethod
    def of(cls, error: BaseException) -> "Failure | None":
        """None for what the user cannot put right, which deserves its traceback."""
        if isinstance(error, InputError | StorageError):
            return cls(with_flags(str(error)))
        if isinstance(error, OSError):
            return cls(f"{error}: check the path, its permissions and the free space")
        if isinstance(error, Stopped | KeyboardInterrupt):
            return cls(str(error) or "interrupted", _INTERRUPTED)
        if isinstance(error, ModuleNotFoundError) and error.name in _NOT_IN_LIGHT:
            return cls(
                f"this needs {error.name}, which the light install lacks: install the whole of "
                "ordcon-jax, or use an ONNX export"
            )
        if is_out_of_memory(error):
            return cls("out of memory: lower the batch, the image size or the widths")
        return None

    def told(self) -> int:
        print("ordcon:", " ".join(self.message.split()), file=sys.stderr, flush=True)
        return self.status
