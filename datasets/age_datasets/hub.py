"""Pretrained weights from their makers' repository on the Hugging Face hub, or from a folder."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from age_datasets.errors import InputError, parsing, require
from age_datasets.storage.files import local_path

MODELS_VARIABLE = "ORDCON_MODELS"
_USUAL_FILE = "model.safetensors"


class HubFile(NamedTuple):
    repository: str
    revision: str
    sha256: str
    file: str = _USUAL_FILE

    def tensors(self) -> dict[str, np.ndarray]:
        return safetensors.numpy.load(self.content())

    def content(self, instead: str = 'train with `weights="random"`') -> bytes:
        """From the user's folder, or else the hub. A file in its cache needs no network.

        Args:
            instead: What the user can do without this file.
        """
        path, cure = self._in_folder(), f"replace it by that of {self.repository}"
        if path is None:
            path, cure = self._downloaded(instead), "delete it, and it will be downloaded again"
        content = path.read_bytes()
        with parsing(path.resolve(), cure):
            require(hashlib.sha256(content).hexdigest() == self.sha256)
        return content

    def _in_folder(self) -> Path | None:
        if not (folder := os.environ.get(MODELS_VARIABLE)):
            return None
        names = (
            self.repository,
            self.repository.partition("/")[2],
            *["."] * (self.file != _USUAL_FILE),
        )
        return next(filter(Path.is_file, (local_path(folder) / n / self.file for n in names)), None)

    def _downloaded(self, instead: str) -> Path:
        import huggingface_hub

        place, revision = (self.repository, self.file), self.revision
        if isinstance(
            path := huggingface_hub.try_to_load_from_cache(*place, revision=revision), str
        ):
            return Path(path)  # its hash is known, so the hub need not be asked about a branch
        try:
            return Path(huggingface_hub.hf_hub_download(*place, revision=revision))
        except Exception as error:  # the hub's HTTP client has errors of its own
            raise InputError(
                f"cannot download {self.repository} ({type(error).__name__}): connect to "
                f"huggingface.co once, put {self.repository}/{self.file} in the folder that "
                f"{MODELS_VARIABLE} names, or {instead}"
            ) from None
