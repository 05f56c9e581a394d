"""Distances between faces, region by region."""

from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from age_datasets import InputError
from age_datasets.metrics.recognition import unit_rows

Metric = Literal["hamming", "cosine", "euclidean", "spearman"]

_CACHED_WORDS = 2**15
_NUMPY_BUFFER = 1024  # with its default, NumPy copies broadcast rows before it compares them


def working_type(features: np.ndarray) -> type:
    """float32 is faster, but its last digit depends on a probe's place in the batch."""
    return np.float64 if features.dtype == np.float64 else np.float32


class RegionDistances:
    """Distances to fixed faces, which are prepared once. Hamming is the share that differs."""

    def __init__(self, features: np.ndarray, regions: int, metric: Metric) -> None:
        if metric not in ("hamming", "cosine", "euclidean", "spearman"):
            raise InputError(f"metric must be hamming, cosine, euclidean or spearman, not {metric}")
        if regions < 1 or features.shape[1] % regions:
            raise InputError(
                f"{features.shape[1]} features do not divide into {regions} equal regions: "
                "set regions=1 for an embedding"
            )
        self.regions, self.metric = regions, metric
        self._features = features
        self._in_bits = metric == "hamming" and features.dtype == np.uint8
        # Euclidean distances come from dot products, which lose digits far from the origin.
        self._origin = features.mean(0) if metric == "euclidean" else 0
        self._fixed = self._prepare(features)
        if metric == "euclidean":
            self._squares = np.square(self._fixed).sum(-1)

    def __call__(self, probes: np.ndarray) -> np.ndarray:
        """`[regions, probes, faces]`, in float32."""
        if self._in_bits and probes.dtype == np.uint8:
            with np.errstate():  # restores the buffer size on leaving
                np.setbufsize(_NUMPY_BUFFER)
                return self._bitwise_hamming(self._prepare(probes))
        if self.metric == "hamming":
            pairs = zip(self._split(probes), self._split(self._features), strict=True)
            return np.array([cdist(*pair, "hamming") for pair in pairs], np.float32)
        moving = self._prepare(probes)
        distances = -moving @ self._fixed.swapaxes(1, 2)
        if self.metric != "euclidean":
            return np.add(distances, 1, out=distances).astype(np.float32, copy=False)
        distances *= 2
        distances += np.square(moving).sum(-1)[:, :, None]
        distances += self._squares[:, None, :]
        return np.sqrt(np.maximum(distances, 0, out=distances), dtype=np.float32)

    def _split(self, features: np.ndarray) -> np.ndarray:
        return features.reshape(len(features), self.regions, -1).swapaxes(0, 1)

    def _prepare(self, features: np.ndarray) -> np.ndarray:
        if self.metric == "hamming":
            return _bit_planes(self._split(features)) if self._in_bits else features
        parts = self._split(features - self._origin)
        if self.metric == "spearman":
            parts = rankdata(parts, axis=-1) - (parts.shape[-1] + 1) / 2
        parts = np.ascontiguousarray(parts, working_type(self._features))
        return parts if self.metric == "euclidean" else unit_rows(parts)

    def _bitwise_hamming(self, probes: np.ndarray) -> np.ndarray:
        """Two codes differ if any of their eight bits does, and a word tests 64 codes at once."""
        _, _, words, faces = self._fixed.shape
        counts = np.empty((self.regions, probes.shape[-1], faces), np.float32)
        step = max(1, _CACHED_WORDS // (words * faces))
        for region, fixed in enumerate(self._fixed):
            for start in range(0, probes.shape[-1], step):
                moving = probes[region, :, :, start : start + step, None]
                differs = moving[0] ^ fixed[0, :, None]
                for bit in range(1, 8):
                    differs |= moving[bit] ^ fixed[bit, :, None]
                counts[region, start : start + step] = np.bitwise_count(differs).sum(0, np.uint32)
        return counts / (self._features.shape[1] // self.regions)


def _bit_planes(parts: np.ndarray) -> np.ndarray:
    """`[regions, N, length]` bytes to `[regions, 8, words, N]`."""
    padded = np.pad(parts, ((0, 0), (0, 0), (0, -parts.shape[-1] % 64)))
    planes = np.stack([np.packbits(padded & (1 << bit), axis=-1) for bit in range(8)], axis=1)
    return np.ascontiguousarray(np.ascontiguousarray(planes).view(np.uint64).swapaxes(2, 3))
