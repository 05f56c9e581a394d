"""Sums of RBF kernels: `weights @ exp(-gamma * |vectors - point|^2)` for many points."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

_CACHED_ENTRIES = 2**17
_BLOCK_ENTRIES = 2**21
_FEWEST_VECTORS_TO_REDUCE, _MOST_DIMENSIONS_TO_REDUCE = 4000, 3
_MOST_LANDMARKS, _LANDMARK_CANDIDATES = 400, 4000
_NEGLIGIBLE = 1e-11  # of a point's squared length in the kernel's space, which is 1


def lifted(
    points: np.ndarray, gamma: float, dtype: Any = np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Two forms of the points, whose dot products are `-gamma * squared distance`."""
    squares, ones = -gamma * np.square(points).sum(-1), np.ones(len(points))
    forms = ((2 * gamma * points, squares, ones), (points, ones, squares))
    left, right = (np.column_stack(form).astype(dtype) for form in forms)
    return left, right


def kernel_sums(
    points: np.ndarray, vectors: np.ndarray, weights: Any, gamma: float, dtype: Any = np.float32
) -> Iterator[np.ndarray]:
    """`[points, sums]`, a few points at a time. `weights` is `[sums, vectors]`, maybe sparse.

    The sums are float32, and `dtype` is that of the arithmetic.
    """
    direct, sums = lifted(vectors, gamma, dtype)[0], weights.shape[0]
    is_large = min(len(vectors), len(points)) >= _FEWEST_VECTORS_TO_REDUCE
    reduces = is_large and vectors.shape[1] <= _MOST_DIMENSIONS_TO_REDUCE
    basis = _Basis(points, gamma) if reduces else None
    reduced = basis.combine(vectors, weights) if basis else None
    for block in _blocks(len(points), _BLOCK_ENTRIES // max(sums, _MOST_LANDMARKS)):
        values, left = np.empty((len(points[block]), sums), np.float32), slice(None)
        if basis:
            coordinates = basis(points[block])
            values[:] = coordinates @ reduced
            left = 1 - np.square(coordinates).sum(-1) > 100 * _NEGLIGIBLE
        values[left] = _directly(lifted(points[block][left], gamma, dtype)[1], direct, weights)
        yield values


def _directly(points: np.ndarray, vectors: np.ndarray, weights: Any) -> np.ndarray:
    values = np.empty((len(points), weights.shape[0]), np.float32)
    for block in _blocks(len(points), max(32, _CACHED_ENTRIES // len(vectors))):
        exponents = vectors @ points[block].T
        values[block] = (weights @ np.exp(exponents, out=exponents)).T
    return values


def _blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


class _Basis:
    """In few dimensions, some dozens of points span all the others in the kernel's space.

    They are found by pivoted Cholesky. A point that they do not span is summed directly.
    """

    def __init__(self, points: np.ndarray, gamma: float) -> None:
        self.gamma = gamma
        spread = np.linspace(0, len(points) - 1, _LANDMARK_CANDIDATES, dtype=int)
        candidates = points[np.concatenate([spread, points.argmin(0), points.argmax(0)])]
        factor, rest = np.zeros((len(candidates), _MOST_LANDMARKS)), np.ones(len(candidates))
        pivots: list[int] = []
        while len(pivots) < _MOST_LANDMARKS and rest[pivot := int(rest.argmax())] > _NEGLIGIBLE:
            column = self._kernel(candidates, candidates[[pivot]])[:, 0] - factor @ factor[pivot]
            factor[:, len(pivots)] = column = column / np.sqrt(rest[pivot])
            rest -= np.square(column)
            pivots.append(pivot)
        self.landmarks, self.factor = candidates[pivots], factor[pivots, : len(pivots)]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """`[points, landmarks]` orthonormal coordinates."""
        return solve_triangular(self.factor, self._kernel(self.landmarks, points), lower=True).T

    def combine(self, vectors: np.ndarray, weights: Any) -> np.ndarray:
        """`[landmarks, sums]`: each sum in these coordinates."""
        blocks = _blocks(len(vectors), _BLOCK_ENTRIES // len(self.landmarks))
        return np.sum([weights[:, block] @ self(vectors[block]) for block in blocks], 0).T

    def _kernel(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.exp(-self.gamma * cdist(first, second, "sqeuclidean"))
