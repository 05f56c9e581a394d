"""Pretrained weights from their makers' repository on the Hugging Face hub."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from age_datasets import InputError
from age_datasets.errors import parsing, require


class HubFile(NamedTuple):
    repository: str
    revision: str
    sha256: str

    def tensors(self) -> dict[str, np.ndarray]:
        """A pinned revision that is in the hub's cache needs no network."""
        import huggingface_hub

        try:
            path = huggingface_hub.hf_hub_download(
                self.repository, "model.safetensors", revision=self.revision
            )
        except Exception as error:  # the hub's HTTP client has errors of its own
            raise InputError(
                f"cannot download {self.repository} ({type(error).__name__}): connect to "
                'huggingface.co once, or train with `weights="random"`'
            ) from None
        content = Path(path).read_bytes()
        with parsing(Path(path).resolve(), "delete it, and it will be downloaded again"):
            require(hashlib.sha256(content).hexdigest() == self.sha256)
            return safetensors.numpy.load(content)
