"""Which regions and which distance suit a kind of features."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ifp.distances import Metric, RegionDistances

_MOST_TRIAL_SAMPLES, _MOST_TRIALS_EACH = 600, 12
_NEGLIGIBLE_ERROR = 0.002


def resolve(features: np.ndarray, regions: int | str, metric: str) -> tuple[int, Metric]:
    """Byte codes get the paper's ten regions and Hamming distance; the rest are embeddings."""
    is_bytes = features.dtype in (np.uint8, bool)
    if metric == "auto":
        metric = "hamming" if is_bytes else "euclidean"
    if regions == "auto":
        is_codes = is_bytes or (features.dtype.kind in "iu" and metric == "hamming")
        regions = 10 if is_codes and features.shape[1] % 10 == 0 else 1
    return int(regions), metric  # type: ignore[return-value]


def some_people(owners: np.ndarray) -> np.ndarray:
    """A few rows each of people who have several, up to a number that is quick to pair."""
    rows, sizes = np.argsort(owners, kind="stable"), np.bincount(owners)
    turn = np.arange(len(rows)) - (sizes.cumsum() - sizes)[owners[rows]]
    return rows[(sizes[owners[rows]] > 1) & (turn < _MOST_TRIALS_EACH)][:_MOST_TRIAL_SAMPLES]


def metric_of_integers(features: np.ndarray, owners: np.ndarray) -> Metric:
    """Integers may be codes or quantities. Their type suggests which, and the data may overrule it:
    by how often two samples of one person are nearer than two of different people."""
    usual, rows = resolve(features, 1, "auto")[1], some_people(owners)
    other: Metric = "euclidean" if usual == "hamming" else "hamming"
    pairs = np.triu_indices(len(rows), 1)
    differ = owners[rows[pairs[0]]] != owners[rows[pairs[1]]]
    if differ.all() or not differ.any():
        return usual

    def errors(metric: Metric) -> float:
        distances = RegionDistances(features[rows], 1, metric)(features[rows])[0]
        return 1 - roc_auc_score(differ, distances[pairs])

    return other if 2 * errors(other) + _NEGLIGIBLE_ERROR < errors(usual) else usual
