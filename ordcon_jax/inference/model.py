"""What every trained model can do, on Flax or on ONNX Runtime. It imports neither."""

import abc
import dataclasses
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from age_datasets import Faces, Framing, InputError
from age_datasets.options import NO_DETECTOR, Detectors
from age_datasets.photos.cropping import is_standard_crop, reframe
from age_datasets.photos.probes import Photos, Probe, find_probes, require_crops
from ordcon_jax.inference.details import Details
from ordcon_jax.inference.intake import Inputs, Intake, as_array, check_kind, column_names
from ordcon_jax.labels import Label
from ordcon_jax.trunks.base import Architecture, Trunk

if TYPE_CHECKING:  # the protocols bring SciPy
    from age_datasets.protocols.lineage import Lineage

_ZEROS = "all zeros: a placeholder, and no face"
NO_IDENTITY = 'this model cannot tell people apart: train one with `task="identity"`'


@dataclasses.dataclass(frozen=True, eq=False)
class _Reframed:
    """Standard crops, which become crops in this framing as they are read."""

    crops: Any
    framing: Framing

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, row: int) -> np.ndarray:
        return reframe(self.crops[np.array([row])][0], Framing(), self.framing)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(abc.ABC):
    """An `OrderedModel` or an `IdentityModel`. Threads may share it.

    `photos` may be files, folders, encoded bytes, open files, Pillow images or uint8 arrays, one or
    many. They are aligned as in training, unless `aligned` says that they already are. A model
    without a framing takes rows like those that it was trained on instead.

    Attributes:
        framing: Where the eyes lay in its training crops. None unless it was trained on faces.
        details: Its settings, its data and its measured error.
        lineage: What it has seen. None for a bundle that was stored without that.
    """

    trunk: Trunk
    architecture: Architecture
    intake: Intake
    label: Label
    details: Details
    framing: Framing | None = None
    lineage: "Lineage | None" = None

    task: ClassVar[str]
    resizes: ClassVar[bool] = True

    def embed(self, inputs: Any, *, aligned: bool = False) -> np.ndarray:
        """The features of each row or, with a framing, of each photo's dominant face.

        Returns:
            `[N, d]` float32, of unit length for an identity model.
        """
        if self.framing:
            inputs = require_crops(self.probes(inputs, aligned, every_face=False))
        elif isinstance(inputs, np.ndarray) and inputs.shape == self.intake.shape:
            inputs = inputs[None]
        return self.features_of(inputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a bundle, which `ordcon_jax.load` opens, to a new or empty folder."""
        self.export(path, "bundle")

    @abc.abstractmethod
    def export(self, path: str | os.PathLike[str], format: str) -> float:
        """Write a "bundle", "stablehlo", "onnx" or "safetensors" to a new path, if it gives this
        model's answers.

        Returns:
            Its largest difference from this model.
        """

    def predict(self, inputs: Any, coverage: float = 0.9) -> Any:
        raise InputError('this model ignores age: train one with `task="age"`')

    def predict_photos(
        self, photos: Photos, *, aligned: bool = False, every_face: bool = True
    ) -> Any:
        return self.predict(photos)

    def predict_lazily(
        self, photos: Photos, *, aligned: bool = False, every_face: bool = True
    ) -> Any:
        return self.predict(photos)

    def predict_age(self, photos: Photos, *, aligned: bool = False, every_face: bool = True) -> Any:
        return self.predict(photos)

    def verify(self, *args: Any, **options: Any) -> Any:
        raise InputError(NO_IDENTITY)

    def identify(self, *args: Any, **options: Any) -> Any:
        raise InputError(NO_IDENTITY)

    def enrol(self, *args: Any, **options: Any) -> Any:
        raise InputError(NO_IDENTITY)

    def found_by(self, landmarks: Detectors) -> Self:
        """The same model, with another detector to find the faces in photos."""
        if not self.framing:
            raise InputError(NO_DETECTOR)
        return dataclasses.replace(self, framing=self.framing.found_by(landmarks))

    @property
    @abc.abstractmethod
    def card(self) -> str:
        """Its model card, in Markdown."""

    def read(self, inputs: Any) -> Inputs:
        """Rows like those that `fit` took."""
        if self.intake.places_of(column_names(inputs)):
            inputs = inputs[list(self.intake.columns)]
        array = as_array(inputs)
        if not len(array):
            raise InputError("`inputs` has no rows: give at least one")
        check_kind(self.trunk, array)
        if isinstance(array, np.ndarray) and (unfit := self.trunk.is_placeholder(array)).any():
            raise InputError(f"row {unfit.argmax()} is {_ZEROS}: leave out such rows")
        if self.framing and is_standard_crop(array.shape[1:3], self.framing):
            array = as_array(_Reframed(array, self.framing))
        return self._checked(self.trunk.extract(array, self.framing), None)

    def read_set(self, faces: Faces) -> Inputs:
        if faces.embeddings is None and not self.framing and self.trunk.takes != "vectors":
            raise InputError("this model was fitted on arrays, not faces: give such to its predict")
        faces = faces.framed(self.framing) if self.framing else faces
        return self._checked(self.trunk.inputs_in(faces), self.intake.places_of(faces.columns))

    @abc.abstractmethod
    def encode(self, inputs: Inputs, rows: np.ndarray | None = None) -> dict[str, Any]:
        """What its network gives for these rows of the inputs, or for all."""

    def features_of(self, crops: np.ndarray) -> np.ndarray:
        return self.embedding(self.encode(self.read(crops)))

    def features_in(self, faces: Faces, rows: np.ndarray) -> np.ndarray:
        return self.embedding(self.encode(self.read_set(faces), rows))

    @abc.abstractmethod
    def embedding(self, features: dict[str, Any]) -> Any:
        """The features that users get."""

    def _checked(self, array: Any, places: list[int] | None) -> Inputs:
        array = array if places is None else array[:, places]
        resizes = self.resizes and self.architecture.takes_pixels and self.trunk.takes == "images"
        is_pixels = (array.dtype == np.uint8) >= self.architecture.takes_pixels
        if not resizes and (array.shape[1:] != self.intake.shape or not is_pixels):
            raise InputError(
                f"this model takes {self.intake.dtype} rows of shape {list(self.intake.shape)}, "
                f"not {array.dtype} {list(array.shape[1:])}"
            )
        return Inputs(array, self.intake)

    def probes(self, photos: Any, aligned: bool, every_face: bool) -> Iterable[Probe]:
        if self.framing:
            return find_probes(photos, self.framing, aligned=aligned, every_face=every_face)
        rows = np.atleast_2d(photos)
        if rows.dtype.kind != "f" or rows.shape[1:] != self.intake.shape:
            raise InputError(
                f"this model was not trained on photos: pass {['N', *self.intake.shape]} arrays of "
                "your own embeddings or rows to it"
            )
        return [
            Probe(f"row {place}", error=_ZEROS) if unfit else Probe(f"row {place}", rows[place])
            for place, unfit in enumerate(self.trunk.is_placeholder(rows))
        ]
