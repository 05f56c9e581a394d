"""The arrays that the trainer sees. Test rows are not among its index sets."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from age_datasets import Framing
from age_datasets.protocols.split import NO_ROWS


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """The places of each of the labels 0, 1, 2, ..."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


class EndToEnd:
    """Arrays joined along their rows, without reading them."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self.arrays, self._starts = arrays, np.cumsum([0, *map(len, arrays)])
        self.shape = (int(self._starts[-1]), *arrays[0].shape[1:])
        self.dtype = np.result_type(*(array.dtype for array in arrays))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        read = np.empty((*rows.shape, *self.shape[1:]), self.dtype)
        for array, start in zip(self.arrays, self._starts, strict=False):
            inside = (start <= rows) & (rows < start + len(array))
            read[inside] = array[rows[inside] - start]
        return read


class Repeated:
    """An array's rows over and over, in place of rows that a dry run does not have."""

    def __init__(self, array: Any, count: int) -> None:
        self._array, self.shape, self.dtype = array, (count, *array.shape[1:]), array.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._array[rows % len(self._array)]


@dataclasses.dataclass(frozen=True, eq=False)
class AgedViews:
    """Training faces at other ages, from any source.

    Attributes:
        inputs: Like `Examples.inputs`.
        rows: `[training images, age groups]` rows of `inputs`, or -1 where there is no view.
        kept_in: A folder of the store for what is computed from just these inputs.
    """

    inputs: np.ndarray
    rows: np.ndarray
    kept_in: Path | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """A data set's columns, and which rows to train and validate on.

    Attributes:
        inputs: What the trunk's `extract` gives. It may be memory-mapped, or read by index.
        labels: `[N]` float64, in their own unit.
        groups: `[N]` names of people or other groups, empty where unknown.
        columns: The titles of a table's inputs.
        framing: That of faces, by which the model will align its photos.
        dataset: The kind of source.
        kept_in: For each source, a folder of the store for what is computed from its inputs.
        extra: Rows from other sources, which take a share of each batch and nothing else.
        extra_datasets: Their kinds.
    """

    inputs: Any
    labels: np.ndarray
    groups: np.ndarray
    train: np.ndarray
    validation: np.ndarray
    views: AgedViews | None = None
    columns: tuple[str, ...] = ()
    framing: Framing | None = None
    dataset: str = "arrays"
    kept_in: tuple[Path | None, ...] = ()
    extra: np.ndarray = dataclasses.field(default_factory=lambda: NO_ROWS)
    extra_datasets: tuple[str, ...] = ()
