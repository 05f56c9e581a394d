"""Scores for age estimates."""

import numpy as np


def mean_absolute_error(estimates: np.ndarray | float, ages: np.ndarray) -> float:
    return float(np.mean(np.abs(np.subtract(estimates, ages, dtype=np.float64))))


def cumulative_score(estimates: np.ndarray, ages: np.ndarray, years: float = 5) -> float:
    """The share of estimates that are off by `years` or less."""
    return float(np.mean(np.abs(estimates - ages) <= years))


def coverage(low: np.ndarray, high: np.ndarray, ages: np.ndarray) -> float:
    """The share of true ages inside their interval."""
    return float(np.mean((low <= ages) & (ages <= high)))
