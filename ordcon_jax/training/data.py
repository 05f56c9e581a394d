"""The arrays that the trainer sees. Test rows are not among its index sets."""

import dataclasses

import numpy as np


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
