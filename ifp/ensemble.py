"""The balanced sets, an RBF SVM for each, and their vote."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.svm import SVC

from ifp.pairing import pair_features

_KERNEL_BLOCK = 2**18  # entries that stay in the cache
_MOST_PRECOMPUTED_PAIRS = 6000


def trainable(table: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The probes that keep both a match and a non-match."""
    present = ~np.isnan(table[..., 0, 0])
    return np.flatnonzero(present[np.arange(len(owners)), owners] & (present.sum(-1) > 1))


def non_matches(table: np.ndarray, owners: np.ndarray, individual: int | np.ndarray) -> np.ndarray:
    """Whom each probe is paired with in `individual`'s set: that one, or else the next one who is
    not the probe's own and has an image left."""
    count = table.shape[1]
    probes = np.arange(len(owners))
    partners = np.broadcast_to(individual, owners.shape)
    while (unfit := (partners == owners) | np.isnan(table[probes, partners, 0, 0])).any():
        partners = (partners + unfit) % count
    return partners


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """SVMs as arrays. They share their support vectors, so each kernel value is computed once.

    Attributes:
        weights: Sparse `[SVMs, support vectors]` dual coefficients.
    """

    statistics: str
    gamma: float
    centre: np.ndarray
    scale: np.ndarray
    vectors: np.ndarray
    weights: sparse.csr_array
    intercepts: np.ndarray

    @classmethod
    def fit(
        cls,
        table: np.ndarray,
        owners: np.ndarray,
        statistics: str,
        gamma: float,
        cost: float = 1.0,
        sets: Iterable[int | np.ndarray] | None = None,
        n_jobs: int | None = None,
    ) -> "Ensemble":
        """From the table of `trainable` probes: an SVM per individual, or per one of `sets`."""
        pairs = pair_features(table, statistics)
        probes, individuals = np.arange(len(owners)), table.shape[1]
        centre = np.asarray(np.nanmean(pairs, (0, 1), np.float64))
        scale = np.asarray(np.nanstd(pairs, (0, 1), np.float64))
        scale[scale == 0] = 1
        points = ((pairs - centre) / scale).reshape(-1, len(centre)).astype(np.float32)
        is_match = np.repeat([True, False], len(owners))

        def fit_one(individual: int | np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            partners = np.concatenate([owners, non_matches(table, owners, individual)])
            rows = np.tile(probes, 2) * individuals + partners
            svm = _fit_svm(points[rows], is_match, gamma, cost)
            return rows[svm.support_], svm.dual_coef_[0], svm.intercept_[0]

        chosen = range(individuals) if sets is None else sets
        fitted = joblib.Parallel(n_jobs, prefer="threads")(map(joblib.delayed(fit_one), chosen))
        supports, coefficients, intercepts = zip(*fitted, strict=True)
        used, columns = np.unique(np.concatenate(supports), return_inverse=True)
        svms = np.repeat(np.arange(len(supports)), [len(rows) for rows in supports])
        weights = sparse.csr_array((np.concatenate(coefficients), (svms, columns)))
        return cls(statistics, gamma, centre, scale, points[used], weights, np.array(intercepts))

    def margins(self, table: np.ndarray) -> np.ndarray:
        """Each pair's mean margin, which ranks individuals; -inf for an empty gallery."""
        mean = self.weights.mean(0)[None, :].astype(np.float32)
        return self._expand(table, mean, self.intercepts.mean(keepdims=True))[..., 0]

    def vote(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean margins, and whether the majority says match; the margin breaks a tie."""
        each = self._expand(table, self.weights.astype(np.float32), self.intercepts)
        margins, lead = each.mean(-1), np.where(each > 0, 1, -1).sum(-1)
        return margins, np.where(lead == 0, margins, lead) > 0

    def _expand(self, table: np.ndarray, weights: Any, intercepts: np.ndarray) -> np.ndarray:
        pairs = (pair_features(table, self.statistics) - self.centre) / self.scale
        present = ~np.isnan(pairs[..., 0])
        points = _lifted(pairs[present], self.gamma)[1]
        vectors = _lifted(self.vectors, self.gamma)[0]
        values = np.empty((len(points), len(intercepts)), np.float32)
        step = max(32, _KERNEL_BLOCK // len(vectors))
        for start in range(0, len(points), step):
            exponents = vectors @ points[start : start + step].T
            values[start : start + step] = (weights @ np.exp(exponents, out=exponents)).T
        margins = np.full((*present.shape, len(intercepts)), -np.inf, np.float32)
        margins[present] = values + intercepts
        return margins

    def to_arrays(self) -> dict[str, np.ndarray]:
        dense = {name: np.asarray(value) for name, value in vars(self).items() if name != "weights"}
        return dense | {name: getattr(self.weights, name) for name in ("data", "indices", "indptr")}

    @classmethod
    def from_arrays(cls, saved: dict[str, np.ndarray]) -> "Ensemble":
        weights = sparse.csr_array((saved["data"], saved["indices"], saved["indptr"]))
        arrays = (saved["centre"], saved["scale"], saved["vectors"], weights, saved["intercepts"])
        return cls(str(saved["statistics"]), float(saved["gamma"]), *arrays)


def _lifted(points: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """Two forms of the points, whose dot products are `-gamma * squared distance`."""
    squares, ones = -gamma * np.square(points).sum(-1), np.ones(len(points))
    forms = ((2 * gamma * points, squares, ones), (points, ones, squares))
    left, right = (np.column_stack(form).astype(np.float32) for form in forms)
    return left, right


def _fit_svm(points: np.ndarray, is_match: np.ndarray, gamma: float, cost: float) -> SVC:
    if len(points) > _MOST_PRECOMPUTED_PAIRS:
        return SVC(C=cost, gamma=gamma).fit(points, is_match)
    # One matmul gives the kernel several times faster than libsvm's own loop.
    left, right = _lifted(points, gamma)
    return SVC(C=cost, kernel="precomputed").fit(np.exp(left @ right.T), is_match)
