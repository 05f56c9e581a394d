"""The arrays that the trainer sees. Test rows are not among its index sets."""

import dataclasses

import numpy as np


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """The places of each of the labels 0, 1, 2, ..."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


@dataclasses.dataclass(frozen=True, eq=False)
class AgedViews:
    """Training faces at other ages, from any source.

    Attributes:
        inputs: Crops or embeddings, like `TrainingData.inputs`.
        rows: `[training images, age groups]` rows of `inputs`, or -1 where there is no view.
    """

    inputs: np.ndarray
    rows: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingData:
    """A data set's columns, and which rows to train and validate on.

    Attributes:
        inputs: `[N, size, size, 3]` uint8 crops, or `[N, d]` embeddings. May be memory-mapped.
        ages: `[N]` years.
        people: `[N]` names, empty where unknown.
    """

    inputs: np.ndarray
    ages: np.ndarray
    people: np.ndarray
    train: np.ndarray
    validation: np.ndarray
    views: AgedViews | None = None
