"""The settings of `ordcon ifp`, and the features that they name."""

import dataclasses
from typing import Literal

import numpy as np

from age_datasets import Faces, InputError
from age_datasets.photos.descriptors import stored_descriptors
from ifp.distances import Metric
from ifp.features import DlibDescriptor, FaceLBP, RawPixels, RegionLBP
from ifp.geometry import resolve
from ifp.pairing import Statistics
from ifp.selection import Training

EXTRACTORS = {
    "raw": RawPixels,
    "lbp-face": FaceLBP,
    "lbp-regions": RegionLBP,
    "dlib": DlibDescriptor,
}


@dataclasses.dataclass(frozen=True)
class Settings:
    """The method."""

    features: Literal["raw", "lbp-face", "lbp-regions", "dlib", "embeddings"] = "lbp-regions"
    """The paper's three features, dlib's descriptor, or the embeddings of an .npz source."""
    metric: Metric | Literal["auto"] = "auto"
    """auto is the paper's Hamming distance for its features, and Euclidean for embeddings."""
    statistics: Statistics | Literal["auto"] = "auto"
    """Of the distances to one individual. paper is std * mean; auto lets validation choose."""
    gamma: float | Literal["auto"] = "auto"
    """Of the RBF kernel; auto lets validation choose."""
    seed: int = 0
    """Seeds the validation, and which images the galleries give up."""
    false_accept_rate: float = 0.01
    """Of a saved model: per pair for verify, and per search for identify."""
    training: Training = "sampled"
    """paper fits an SVM per individual, on all photos. sampled fits nine, on up to 1,500."""

    def check(self) -> None:
        if not 0 <= self.seed < 2**31:
            raise InputError(f"`seed` must be 0 or more and below {2**31}, not {self.seed}")
        if not 0 < self.false_accept_rate < 1:
            raise InputError("`false_accept_rate` must be above 0 and below 1")

    def extract(self, faces: Faces) -> np.ndarray:
        if faces.embeddings is not None and self.features == "embeddings":
            return faces.embeddings
        if faces.embeddings is not None or self.features == "embeddings":
            raise InputError('`features="embeddings"` goes with an .npz source, and only with one')
        if self.features == "dlib":
            return stored_descriptors(faces)
        return EXTRACTORS[self.features]().transform(faces.images)

    def geometry(self, features: np.ndarray) -> tuple[int, Metric]:
        """The number of regions, and the metric."""
        return resolve(features, "auto", self.metric)
