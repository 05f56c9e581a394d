"""Scores for estimates of an ordered label."""

import dataclasses

import numpy as np

from age_datasets.results import Record


def mean_absolute_error(estimates: np.ndarray | float, truth: np.ndarray) -> float:
    return float(np.mean(np.abs(np.subtract(estimates, truth, dtype=np.float64))))


@dataclasses.dataclass(frozen=True)
class Errors(Record):
    """In the label's own unit.

    Attributes:
        images: How many rows were scored.
        baseline_mae: Of always answering the training median.
        cs5: The cumulative score: the share within the label's tolerance, five years for age.
        coverage: The share of true labels inside their interval.
        interval_width: The mean, or None where the intervals have no ends.
    """

    images: int
    mae: float
    baseline_mae: float
    cs5: float | None
    coverage: float
    interval_width: float | None

    @classmethod
    def of(
        cls,
        truth: np.ndarray,
        answer: tuple[np.ndarray, np.ndarray, np.ndarray],
        baseline: np.ndarray | float,
        tolerance: float | None,
    ) -> "Errors":
        """`answer` is the estimates and their intervals' lower and upper ends."""
        value, low, high = answer
        width = float(np.mean(high - low))
        return cls(
            len(truth),
            mean_absolute_error(value, truth),
            mean_absolute_error(baseline, truth),
            None if tolerance is None else float(np.mean(np.abs(value - truth) <= tolerance)),
            float(np.mean((low <= truth) & (truth <= high))),
            width if np.isfinite(width) else None,
        )
