"""Opening the model that a command is given."""

import dataclasses
from typing import Any

import ordcon_jax
from age_datasets import InputError
from age_datasets.options import Detectors
from age_datasets.storage.files import as_path, is_file, read_start


@dataclasses.dataclass(frozen=True)
class Opening:
    """The model."""

    landmarks: Detectors | None = None
    """What finds the faces, in place of the model's own: YuNet, or dlib's 68 or 5 points."""
    revision: str | None = None
    """A commit, tag or branch. The model is then a name on the Hugging Face hub."""

    def model(self, path: str) -> Any:
        return ordcon_jax.load(path, landmarks=self.landmarks, revision=self.revision)

    def matcher(self, path: str) -> Any:
        """Either kind that can tell people apart. A saved IFP model is a zip file."""
        if self.revision is None and is_file(path) and _is_ifp(path):
            from ifp import FaceMatcher

            matcher = FaceMatcher.load(path)
            return matcher.found_by(self.landmarks) if self.landmarks else matcher
        from ordcon_jax.inference.model import NO_IDENTITY

        if (model := self.model(path)).task != "identity":
            raise InputError(NO_IDENTITY)
        return model


def _is_ifp(path: str) -> bool:
    return path.lower().endswith(".npz") or read_start(as_path(path), 2) == b"PK"
