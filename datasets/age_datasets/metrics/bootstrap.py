"""95% intervals by bootstrap over people, whose photos are not independent."""

import dataclasses
import statistics

import numpy as np

_RESAMPLES = 10_000
_RESAMPLES_AT_A_TIME = 500
_MOST_RESAMPLED = 1000  # people; beyond that, the resampled mean is as good as normal
_DEVIATE = statistics.NormalDist().inv_cdf(0.975)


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
    sums, counts = np.bincount(owners, values[known]), np.bincount(owners)
    mean = float(values[known].mean())
    if len(names) > _MOST_RESAMPLED:
        reach = float(_DEVIATE * np.linalg.norm(sums - mean * counts) / counts.sum())
        return Interval(mean, mean - reach, mean + reach)
    rng, shape = np.random.default_rng(0), (_RESAMPLES_AT_A_TIME, len(names))
    draws = (rng.integers(len(names), size=shape) for _ in range(_RESAMPLES // shape[0]))
    means = [sums[drawn].sum(-1) / counts[drawn].sum(-1) for drawn in draws]
    return Interval(mean, *np.quantile(means, (0.025, 0.975)).tolist())
