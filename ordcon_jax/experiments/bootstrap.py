"""95% intervals by bootstrap over people, whose photos are not independent."""

import dataclasses

import numpy as np
from scipy import stats

_RESAMPLES = 10_000
_RESAMPLES_AT_A_TIME = 500


@dataclasses.dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float


def mean_with_interval(values: np.ndarray, people: np.ndarray) -> Interval | None:
    """The mean over images that have a value. For a paired interval, pass their differences.

    None unless two people have a value.
    """
    known = ~np.isnan(values)
    names, owners = np.unique(people[known], return_inverse=True)
    if len(names) < 2:
        return None
    low, high = stats.bootstrap(
        (np.bincount(owners, values[known]), np.bincount(owners)),
        lambda sums, counts, axis: sums.sum(axis) / counts.sum(axis),
        paired=True,
        n_resamples=_RESAMPLES,
        batch=_RESAMPLES_AT_A_TIME,
        method="percentile",
        rng=0,
    ).confidence_interval
    return Interval(float(values[known].mean()), float(low), float(high))
