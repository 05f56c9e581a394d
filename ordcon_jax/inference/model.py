"""A trained model, applied to photos."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from age_datasets import Faces, Framing, InputError
from age_datasets.descriptors import describe, stored_descriptors
from age_datasets.matches import Gallery, Identification, Verification, identify_each, open_gallery
from age_datasets.probes import Photo, Photos, Probe, find_probes, require_crops
from ordcon_jax.inference.encoding import encode, infer
from ordcon_jax.inference.intervals import Intervals
from ordcon_jax.losses.geometry import unit
from ordcon_jax.models.network import Architecture, Variables
from ordcon_jax.models.readout import Readout

_PROBES_AT_A_TIME = 256


@dataclasses.dataclass(frozen=True)
class AgeEstimate:
    """A face's apparent age with its 90% interval, or else an error. `box` is in pixels."""

    file: str
    age: float | None = None
    low: float | None = None
    high: float | None = None
    box: tuple[int, int, int, int] | None = None
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The cosine that validation people's impostor pairs exceed at the stated rate."""

    score: float
    false_accept_rate: float


def backbone_inputs(backbone: str, faces: Faces) -> np.ndarray:
    """What a backbone's encoder takes for each of a set's faces."""
    if faces.embeddings is not None:
        if backbone != "embeddings":
            raise InputError("this source holds embeddings, not images: use --backbone embeddings")
        return faces.embeddings
    if backbone == "embeddings":
        raise InputError("--backbone embeddings takes an .npz source of embeddings, not images")
    return stored_descriptors(faces) if backbone == "dlib" else faces.images


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An age model has a readout and intervals; an identity model has a threshold.

    `photos` may be files, folders, Pillow images or uint8 arrays, one or many. They are aligned as
    in training, unless `aligned` says that they already are. A model trained on your own
    embeddings takes an `[N, d]` array of them instead.

    Attributes:
        details: The config, the data's description and the measured error.
    """

    architecture: Architecture
    variables: Variables
    framing: Framing
    details: dict[str, Any]
    readout: Readout | None = None
    intervals: Intervals | None = None
    threshold: Threshold | None = None

    def predict_age(
        self, photos: Photos, *, aligned: bool = False, every_face: bool = True
    ) -> list[AgeEstimate]:
        """One estimate per face, each photo's dominant face first, or one error for the photo."""
        if self.readout is None:
            raise InputError("this model ignores age: train one with --task age")
        probes = iter(self._probes(photos, aligned, every_face))
        estimates = []
        while batch := list(itertools.islice(probes, _PROBES_AT_A_TIME)):
            crops = [probe.crop for probe in batch if probe.crop is not None]
            outputs = self.apply(self.inputs_for(np.stack(crops))) if crops else {}
            ages = zip(*(outputs.get(name, ()) for name in ("age", "low", "high")), strict=True)
            for probe in batch:
                age, low, high = (None,) * 3 if probe.error else map(float, next(ages))
                estimates.append(AgeEstimate(probe.file, age, low, high, probe.box, probe.error))
        return estimates

    def embed(self, photos: Photos, *, aligned: bool = False) -> np.ndarray:
        """`[N, d]`, one row per photo: unit-length identity features, or else age features."""
        if self.architecture.backbone == "embeddings":
            return self.apply(self.inputs_for(np.atleast_2d(photos)))["embedding"]  # type: ignore[arg-type]
        crops = require_crops(photos, self.framing, aligned=aligned)
        return self.apply(self.inputs_for(crops))["embedding"]

    def verify(self, first: Photo, second: Photo, *, aligned: bool = False) -> Verification:
        """Do the dominant faces of two photos show one person?"""
        threshold = self._require_threshold()
        embeddings = [self.embed(photo, aligned=aligned) for photo in (first, second)]
        if any(len(embedded) != 1 for embedded in embeddings):
            raise InputError("verify compares two photos: give one file on each side")
        score = float(embeddings[0][0] @ embeddings[1][0])
        return Verification(score, score > threshold.score, *dataclasses.astuple(threshold))

    def identify(
        self, photos: Photos, gallery: Gallery, *, top: int = 5, aligned: bool = False
    ) -> list[Identification]:
        """For each photo, the gallery's closest people. A person scores by their closest image."""
        threshold = self._require_threshold()
        faces = open_gallery(gallery, self.framing)
        enrolled = self.apply(backbone_inputs(self.architecture.backbone, faces))["embedding"]
        people, owner = np.unique(faces.people, return_inverse=True)

        def score(crop: np.ndarray) -> np.ndarray:
            scores = np.full(len(people), -np.inf)
            np.maximum.at(
                scores, owner, enrolled @ self.apply(self.inputs_for(crop[None]))["embedding"][0]
            )
            return scores

        probes = self._probes(photos, aligned, every_face=False)
        return identify_each(probes, score, people, threshold.score, top)

    def inputs_for(self, crops: np.ndarray) -> np.ndarray:
        """What the encoder takes for these crops, or for these embeddings of the user's own."""
        if self.architecture.backbone != "embeddings":
            return describe(crops, self.framing) if self.architecture.backbone == "dlib" else crops
        width = self.architecture.input_size
        if crops.dtype.kind != "f" or crops.shape[1:] != (width,) or not np.isfinite(crops).all():
            raise InputError(
                f"this model takes your own embeddings: pass finite [N, {width}] floats"
            )
        return crops.astype(np.float32)

    def apply(self, inputs: np.ndarray, rows: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """`forward` over any number of encoder inputs, or over some of their rows."""
        if not self.architecture.takes_images:
            width = self.architecture.input_size
            if inputs.shape[1:] != (width,):
                raise InputError(f"this model takes {width}-wide embeddings, not {inputs.shape[1]}")
        features = encode(self.architecture, self.variables, inputs, rows)
        return jax.device_get(_outputs(features, self.readout, self.intervals))

    def forward(self, inputs: jax.Array) -> dict[str, jax.Array]:
        """What exports compute: "embedding" and, for an age model, "age", "low" and "high"."""
        features = infer(self.architecture, self.variables, inputs)
        return _outputs(features, self.readout, self.intervals)

    def _probes(self, photos: Photos, aligned: bool, every_face: bool) -> Iterable[Probe]:
        if self.architecture.backbone == "embeddings":
            rows = self.inputs_for(np.atleast_2d(photos))  # type: ignore[arg-type]
            return [Probe(f"row {place}", row) for place, row in enumerate(rows)]
        return find_probes(photos, self.framing, aligned=aligned, every_face=every_face)

    def _require_threshold(self) -> Threshold:
        if self.threshold is None:
            raise InputError("this model cannot tell people apart: train one with --task identity")
        return self.threshold


def _outputs(
    features: dict[str, Any], readout: Readout | None, intervals: Intervals | None
) -> dict[str, Any]:
    if readout is None or intervals is None:
        return {"embedding": unit(features["identity"])}
    age = readout(features["age"])
    low, high = intervals(age)
    return {"age": age, "low": low, "high": high, "embedding": features["age"]}
