"""What evaluation asks of each task."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from age_datasets import Faces
from age_datasets.protocols import Split
from age_datasets.results import Record
from ordcon_jax.labels import Label

# Columns of per-row or per-fold values. Folds are pooled by joining them end to end.
Scores = dict[str, np.ndarray]


class Scorer(NamedTuple):
    """A task's ways from a model to scores, and from scores to what users read.

    Attributes:
        score: A model on some rows of a split.
        summarise: The figures.
        predictions: The columns of the CSV, after the file.
        per_row: The measures that are a mean over rows, each as one value a row.
        per_fold: The figures that a cross-validation lists for each fold.
    """

    score: Callable[[Any, Faces, np.ndarray, Split], Scores]
    summarise: Callable[[Scores, Label], Record]
    predictions: Callable[[Scores, Faces], dict[str, Any]]
    per_row: Callable[[Scores], Scores]
    per_fold: tuple[str, ...]


def mean_or_none(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def pool(folds: list[Scores]) -> Scores:
    """Folds of an earlier release may lack a column."""
    shared = [name for name in folds[0] if all(name in scores for scores in folds)]
    return {name: np.concatenate([scores[name] for scores in folds]) for name in shared}
