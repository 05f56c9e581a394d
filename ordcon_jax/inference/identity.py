"""A model that tells people apart across age."""

import dataclasses
from typing import Any, Self

import numpy as np

from age_datasets import Framing, InputError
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
from age_datasets.metrics.recognition import unit_rows
from age_datasets.photos.probes import Photo, Photos, require_crops
from age_datasets.results import Json, as_json
from age_datasets.storage.formats import Arrays
from age_datasets.storage.records import checked
from ordcon_jax.inference.model import Model
from ordcon_jax.losses.geometry import unit
from ordcon_jax.models.encoder import Features


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IdentityModel(Model):
    """Its score for two faces is the cosine of their embeddings."""

    threshold: Threshold

    task = "identity"

    def verify(self, first: Photo, second: Photo, *, aligned: bool = False) -> Verification:
        """Do the dominant faces of two photos show one person?

        Returns:
            The score, the verdict, and which faces were compared.
        """
        if self.framing:
            crops, found = faces_to_verify(first, second, self.framing, aligned)
        else:
            found = [list(self._probes(row, aligned, every_face=False)) for row in (first, second)]
            if any(len(rows) != 1 for rows in found):
                raise InputError("verify compares two embeddings: give one on each side")
            crops = require_crops(rows[0] for rows in found)
        embeddings = self.embedding(self.encode(self.read(crops)))
        return Verification.of(float(embeddings[0] @ embeddings[1]), self.threshold, found)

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

        Returns:
            One answer per face, or one error for the photo.
        """
        faces = open_gallery(gallery, self.framing or Framing())
        enrolled = self.embedding(self.encode(self.read_set(faces)))
        order = np.argsort(faces.people, kind="stable")
        people, starts = np.unique(faces.people[order], return_index=True)
        by_person = enrolled[order]

        def scores(embeddings: np.ndarray) -> np.ndarray:
            return np.maximum.reduceat(embeddings @ by_person.T, starts, axis=1)

        def score(crop: np.ndarray) -> np.ndarray:
            return scores(self.embedding(self.encode(self.read(crop[None]))))[0]

        threshold = search_threshold(self.threshold, faces, lambda rows: scores(enrolled[rows]))
        probes = self._probes(photos, aligned, every_face)
        return identify_each(probes, score, people, threshold, top)

    def embedding(self, features: Features) -> Any:
        identity = features["identity"]
        return unit_rows(identity) if isinstance(identity, np.ndarray) else unit(identity)

    def own_parts(self) -> tuple[Json, Arrays]:
        return {"threshold": as_json(self.threshold)}, {}

    @classmethod
    def with_parts(cls, saved: Json, arrays: Arrays, **common: Any) -> Self:
        return cls(threshold=checked(Threshold, saved["threshold"]), **common)
