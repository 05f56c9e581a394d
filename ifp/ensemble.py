"""The balanced sets, an RBF SVM for each, and their vote."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import joblib
import numpy as np
import sklearn
from scipy import sparse
from sklearn.svm import SVC

from age_datasets.errors import require
from ifp.kernel import kernel_sums, lifted
from ifp.pairing import COLUMNS, pair_features

_MOST_PRECOMPUTED_PAIRS = 3000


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
        pairs = pairs.reshape(-1, pairs.shape[-1])
        present = np.asfortranarray(pairs[~np.isnan(pairs[:, 0])], np.float64)
        centre, scale = present.mean(0), present.std(0)
        scale[scale == 0] = 1
        is_match = np.repeat([True, False], len(owners))

        def points(rows: np.ndarray) -> np.ndarray:
            return ((pairs[rows] - centre) / scale).astype(np.float32)

        def fit_one(individual: int | np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            partners = np.concatenate([owners, non_matches(table, owners, individual)])
            rows = np.tile(probes, 2) * individuals + partners
            svm = _fit_svm(points(rows), is_match, gamma, cost)
            return rows[svm.support_], svm.dual_coef_[0], svm.intercept_[0]

        chosen = range(individuals) if sets is None else sets
        fitted = joblib.Parallel(n_jobs, prefer="threads")(map(joblib.delayed(fit_one), chosen))
        supports, coefficients, intercepts = zip(*fitted, strict=True)
        used, columns = np.unique(np.concatenate(supports), return_inverse=True)
        svms = np.repeat(np.arange(len(supports)), [len(rows) for rows in supports])
        weights = sparse.csr_array((np.concatenate(coefficients), (svms, columns)))
        return cls(statistics, gamma, centre, scale, points(used), weights, np.array(intercepts))

    def margins(self, table: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        """Each pair's mean margin, which ranks individuals; -inf for an empty gallery."""
        present, points = self._points(table)
        margins = np.full(present.shape, -np.inf, np.float32)
        margins[present] = self._mean_margins(points, dtype)
        return margins

    def vote(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean margins, and whether the majority says match; the margin breaks a tie."""
        present, points = self._points(table)
        tallies = [np.zeros((2, 0))]
        for sums in kernel_sums(points, self.vectors, self.weights.astype(np.float32), self.gamma):
            each = sums + self.intercepts.astype(np.float32)
            tallies.append(np.stack([each.mean(-1), 2 * (each > 0).sum(-1) - each.shape[1]]))
        tally = np.full((2, *present.shape), -np.inf, np.float32)
        tally[:, present] = np.concatenate(tallies, -1)
        margins, lead = tally
        return margins, np.where(lead == 0, margins, lead) > 0

    def _points(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = (pair_features(table, self.statistics) - self.centre) / self.scale
        present = ~np.isnan(pairs[..., 0])
        return present, pairs[present]

    def _mean_margins(self, points: np.ndarray, dtype: Any) -> np.ndarray:
        mean = self.weights.mean(0)[None, :].astype(dtype)
        sums = [np.zeros((0, 1)), *kernel_sums(points, self.vectors, mean, self.gamma, dtype)]
        return np.concatenate(sums)[:, 0] + self.intercepts.mean()

    def to_arrays(self) -> dict[str, np.ndarray]:
        dense = {name: np.asarray(value) for name, value in vars(self).items() if name != "weights"}
        return dense | {name: getattr(self.weights, name) for name in ("data", "indices", "indptr")}

    @classmethod
    def from_arrays(cls, saved: dict[str, np.ndarray]) -> "Ensemble":
        """Call it inside `parsing`."""
        shape = len(saved["intercepts"]), len(saved["vectors"])
        weights = sparse.csr_array((saved["data"], saved["indices"], saved["indptr"]), shape=shape)
        weights.check_format()
        numbers = (saved[name] for name in ("centre", "scale", "vectors", "data", "intercepts"))
        require(all(array.size and np.isfinite(array).all() for array in numbers))
        require(saved["centre"].shape == saved["scale"].shape == saved["vectors"].shape[1:])
        require(str(saved["statistics"]) in COLUMNS and saved["intercepts"].ndim == 1)
        arrays = (saved["centre"], saved["scale"], saved["vectors"], weights, saved["intercepts"])
        return cls(str(saved["statistics"]), float(saved["gamma"]), *arrays)

    def fits(self, regions: int) -> bool:
        return self.centre.shape == (regions * len(COLUMNS[self.statistics]),)


def _fit_svm(points: np.ndarray, is_match: np.ndarray, gamma: float, cost: float) -> SVC:
    if len(points) > _MOST_PRECOMPUTED_PAIRS:
        return SVC(C=cost, gamma=gamma).fit(points, is_match)
    # One matmul gives the kernel several times faster than libsvm's own loop.
    left, right = lifted(points, gamma)
    kernel = np.empty((len(points),) * 2)  # libsvm takes float64, and float32's exp is quicker
    np.exp(left @ right.T, kernel, dtype=np.float32)
    with sklearn.config_context(assume_finite=True):
        return SVC(C=cost, kernel="precomputed").fit(kernel, is_match)
