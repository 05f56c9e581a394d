"""The errors for anything that the user can put right."""

import contextlib
import re
from collections.abc import Iterator


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the cure.

    It names arguments as `name` or `name=value`, which the command line shows as flags.
    """


class Damaged(InputError):
    """A file was read in full, and does not hold what it should."""


class StorageError(OSError):
    """A bucket did not answer, or may not be written to. It says nothing about any file in it."""


def is_out_of_memory(error: BaseException) -> bool:
    """Python's own error, or one of the ways in which XLA says it."""
    is_said = re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)) is not None
    return isinstance(error, MemoryError) or (
        is_said and isinstance(error, RuntimeError | ValueError)
    )


@contextlib.contextmanager
def parsing(path: object, cure: str = "restore it from a copy") -> Iterator[None]:
    """Whatever goes wrong inside is damage to the file, so read its bytes before entering.

    Decoders and decompressors raise a dozen unrelated types, `OSError` among them.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise Damaged(f"{path} is damaged or was edited: {cure}") from error


def require(holds: object) -> None:
    """A check inside `parsing`. Unlike `assert`, it is never optimised away."""
    if not holds:
        raise ValueError("the file contradicts itself")
