"""A model that tells people apart across age."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from age_datasets import InputError
from age_datasets.matching.matcher import Matcher, Search
from age_datasets.matching.matches import Verification, faces_to_verify
from age_datasets.matching.thresholds import Threshold
from age_datasets.metrics.recognition import row_blocks
from age_datasets.photos.probes import Photo, require_crops
from ordcon_jax.inference.model import Model


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IdentityModel(Matcher, Model):
    """Tells people apart. Its score for two faces is the cosine of their embeddings."""

    threshold: Threshold

    task = "identity"
    probes = Model.probes
    features_of = Model.features_of
    features_in = Model.features_in

    def verify(
        self,
        first: Photo,
        second: Photo,
        *,
        aligned: bool = False,
        false_accept_rate: float | None = None,
    ) -> Verification:
        """Do the dominant faces of two photos show one person?

        Args:
            false_accept_rate: How often two strangers may pass. None takes the model's.

        Returns:
            The score, the verdict, and which faces were compared.
        """
        threshold = self.threshold.at_rate(false_accept_rate)
        if self.framing:
            crops, found = faces_to_verify(first, second, self.framing, aligned)
        else:
            found = [list(self.probes(row, aligned, every_face=False)) for row in (first, second)]
            if any(len(rows) != 1 for rows in found):
                raise InputError("verify compares two embeddings: give one on each side")
            crops = require_crops(rows[0] for rows in found)
        embeddings = self.features_of(crops)
        return Verification.of(float(embeddings[0] @ embeddings[1]), threshold, found)

    def search_of(self, features: np.ndarray, sizes: np.ndarray) -> Search:
        """A person scores by their closest image."""
        starts = sizes.cumsum() - sizes

        def scores(probes: np.ndarray) -> np.ndarray:
            return np.maximum.reduceat(probes @ features.T, starts, axis=1)

        def each(probes: np.ndarray, _: object) -> Iterator[np.ndarray]:
            for block in row_blocks(len(probes), len(features)):
                yield from scores(probes[block])

        return Search(scores, each)

    def threshold_for(self, sizes: np.ndarray) -> Threshold:
        return self.threshold
