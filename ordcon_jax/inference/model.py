"""A trained model, applied to photos."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from age_datasets import Faces, Framing, InputError
from age_datasets.matching.matches import (
    Gallery,
    Identification,
    Verification,
    faces_to_verify,
    identify_each,
    open_gallery,
    search_threshold,
)
from age_datasets.matching.thresholds import Threshold
from age_datasets.photos.descriptors import describe, stored_descriptors
from age_datasets.photos.probes import Photo, Photos, Probe, find_probes, require_crops
from age_datasets.protocols.lineage import Lineage
from ordcon_jax.inference.encoding import encode, infer
from ordcon_jax.inference.intervals import Intervals
from ordcon_jax.losses.geometry import unit
from ordcon_jax.models.encoder import Architecture, Variables
from ordcon_jax.models.heads import Readout

_PROBES_AT_A_TIME = 256
_ZEROS = "all zeros: a placeholder, and no face"


@dataclasses.dataclass(frozen=True)
class AgeEstimate:
    """A face's apparent age with its 90% interval, or else an error. `box` is in pixels."""

    file: str
    age: float | None = None
    low: float | None = None
    high: float | None = None
    box: tuple[int, int, int, int] | None = None
    error: str | None = None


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

    `photos` may be files, folders, encoded bytes, open files, Pillow images or uint8 arrays, one or
    many. They are aligned as in training, unless `aligned` says that they already are. A model
    trained on your own embeddings takes an `[N, d]` array of them instead. Threads may share it.

    Attributes:
        details: The config, the data's description and the measured error.
        lineage: What it has seen. None for a bundle that was stored without that.
    """

    architecture: Architecture
    variables: Variables
    framing: Framing
    details: dict[str, Any]
    readout: Readout | None = None
    intervals: Intervals | None = None
    threshold: Threshold | None = None
    lineage: Lineage | None = None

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
        """`[N, d]`, one row per photo, of its dominant face: unit-length identity features, or
        else age features. The error for photos without a face names them."""
        return self._embed(require_crops(self._probes(photos, aligned, every_face=False)))

    def verify(self, first: Photo, second: Photo, *, aligned: bool = False) -> Verification:
        """Do the dominant faces of two photos show one person?"""
        threshold = self._require_threshold()
        if self.architecture.backbone == "embeddings":
            found = [list(self._probes(row, aligned, every_face=False)) for row in (first, second)]
            if any(len(rows) != 1 for rows in found):
                raise InputError("verify compares two embeddings: give one on each side")
            crops = require_crops(rows[0] for rows in found)
        else:
            crops, found = faces_to_verify(first, second, self.framing, aligned)
        embeddings = self._embed(crops)
        return Verification.of(float(embeddings[0] @ embeddings[1]), threshold, found)

    def identify(
        self,
        photos: Photos,
        gallery: Gallery,
        *,
        top: int = 5,
        aligned: bool = False,
        every_face: bool = True,
    ) -> list[Identification]:
        """For each face, the gallery's closest people. A person scores by their closest image.

        The model's false-accept rate holds per search, by thresholds that the gallery sets.
        """
        pair = self._require_threshold()
        faces = open_gallery(gallery, self.framing)
        enrolled = self.apply(backbone_inputs(self.architecture.backbone, faces))["embedding"]
        order = np.argsort(faces.people, kind="stable")
        people, starts = np.unique(faces.people[order], return_index=True)
        by_person = enrolled[order]

        def scores(embeddings: np.ndarray) -> np.ndarray:
            return np.maximum.reduceat(embeddings @ by_person.T, starts, axis=1)

        threshold = search_threshold(pair, faces, lambda rows: scores(enrolled[rows]))
        probes = self._probes(photos, aligned, every_face)
        return identify_each(
            probes, lambda crop: scores(self._embed(crop[None]))[0], people, threshold, top
        )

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

    def _embed(self, crops: np.ndarray) -> np.ndarray:
        return self.apply(self.inputs_for(crops))["embedding"]

    def _probes(self, photos: Photos, aligned: bool, every_face: bool) -> Iterable[Probe]:
        if self.architecture.backbone == "embeddings":
            rows = self.inputs_for(np.atleast_2d(photos))  # type: ignore[arg-type]
            return [
                Probe(f"row {place}", row) if row.any() else Probe(f"row {place}", error=_ZEROS)
                for place, row in enumerate(rows)
            ]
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
