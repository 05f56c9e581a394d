"""From the user's rows, in any container, to what the device takes."""

import dataclasses
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from age_datasets import InputError
from ordcon_jax.trunks.base import Trunk

_IQR_PER_DEVIATION = 1.349
_REACH = 2.0  # standard scores beyond it are compressed logarithmically
_BLOCK_BYTES = 2**26
_KINDS = "`inputs` must be [N, d] numbers, [N, H, W, 3] uint8 images, or give such rows by index"


class _ByIndex:
    """Anything with a length that gives one row at a time, made to look like an array."""

    def __init__(self, source: Any) -> None:
        self._source, first = source, np.asarray(source[0])
        self.shape, self.dtype = (len(source), *first.shape), first.dtype
        self._reading = threading.Lock()  # batches are read ahead, and it may be an open file

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        with self._reading:
            read = [np.array(self._source[row]) for row in rows.ravel().tolist()]
        for row, one in zip(rows.flat, read, strict=True):
            if one.shape != self.shape[1:]:
                raise InputError(
                    f"row {row} of `inputs` has shape {one.shape}, and row 0 {self.shape[1:]}: "
                    "give all rows one shape"
                )
        return np.reshape(read, (*rows.shape, *self.shape[1:]))


def column_names(inputs: Any) -> tuple[str, ...]:
    """A data frame's, where they are distinct text."""
    names = tuple(getattr(inputs, "columns", ()))
    is_text = all(isinstance(name, str) for name in names)
    return names if is_text and len(set(names)) == len(names) else ()


def as_array(inputs: Any) -> Any:
    """An array, or what looks like one. A memory map or a lazy source is not read."""
    try:
        if hasattr(inputs, "columns"):
            inputs = np.asarray(inputs, np.float64)
        elif isinstance(inputs, list | tuple) or hasattr(inputs, "__dlpack__"):
            inputs = np.asarray(inputs)
        elif len(inputs) and not isinstance(inputs, _ByIndex):
            inputs = _ByIndex(inputs)
        if isinstance(inputs, np.ndarray) and inputs.dtype == object:
            inputs = inputs.astype(np.float64)
        is_numeric = np.can_cast(inputs.dtype, np.longdouble) and len(inputs.shape) > 1
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{_KINDS} ({error})") from None
    if not is_numeric:
        raise InputError(f"{_KINDS}, not {inputs.dtype} {list(inputs.shape)}")
    if 0 in inputs.shape[1:]:
        raise InputError(f"`inputs` has the empty shape {list(inputs.shape)}: give it a column")
    return inputs


def are_images(array: Any) -> bool:
    return array.dtype == np.uint8 and len(array.shape) == 4


def check_kind(trunk: Trunk, array: Any) -> None:
    fits = {
        "images": are_images(array) and array.shape[-1] == 3,
        "vectors": len(array.shape) == 2,
        "anything": True,
    }
    if not fits[trunk.takes]:
        wanted = "[N, d] numbers" if trunk.takes == "vectors" else "[N, H, W, 3] uint8 images"
        raise InputError(
            f"{trunk.name} takes {wanted}, not {array.dtype} {list(array.shape)}: convert them, "
            "or give a `trunk` of your own"
        )


def blocks(array: Any) -> Iterator[np.ndarray]:
    """All row numbers, in runs that are small in memory."""
    size = max(1, _BLOCK_BYTES // (8 * int(np.prod(array.shape[1:]))))
    return (np.arange(at, min(at + size, len(array))) for at in range(0, len(array), size))


@dataclasses.dataclass(frozen=True)
class Intake:
    """The rows that a model takes, and what is done to them before the device.

    Attributes:
        shape: Of one row, as it was in training.
        dtype: As the device gets it.
        columns: A table's titles, by which another table's are found.
        centre: Of each column, if they are scaled. That is done in float64, so a column may be
            timestamps.
    """

    shape: tuple[int, ...]
    dtype: str
    columns: tuple[str, ...] = ()
    centre: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()

    @classmethod
    def fit(cls, trunk: Trunk, array: Any, rows: np.ndarray, columns: Sequence[str]) -> "Intake":
        """For this trunk, from some training `rows` of what its `extract` gave."""
        shape, is_whole = tuple(array.shape[1:]), array.dtype.kind in "iu"
        if are_images(array):
            return cls(shape, "uint8")
        if is_whole and trunk.takes == "anything":
            return cls(shape, "int32")
        if len(shape) > 1 or not trunk.scales_columns:
            return cls(shape, "float32", tuple(columns))
        sample = require_finite(np.asarray(array[rows], np.float64), rows, columns)
        least, low, centre, high, most = np.quantile(sample, np.linspace(0, 1, 5), axis=0)
        spread = np.where(high > low, (high - low) / _IQR_PER_DEVIATION, (most - least) / 2)
        spread = np.where(spread > 0, spread, np.maximum(np.abs(centre), 1))
        return cls(shape, "float32", tuple(columns), tuple(centre.tolist()), tuple(spread.tolist()))

    @property
    def needs_64_bits(self) -> bool:
        pairs = zip(self.centre, self.spread, strict=True)
        return any(abs(at) > 1e3 * spread or not 1e-20 < spread < 1e20 for at, spread in pairs)

    def places_of(self, columns: Sequence[str]) -> list[int] | None:
        """Where our columns are among these, if both have names."""
        if not (self.columns and columns):
            return None
        if absent := [name for name in self.columns if name not in columns]:
            raise InputError(f"the model learned from a column {absent[0]}, which is missing here")
        return [list(columns).index(name) for name in self.columns]

    def convert(self, rows: Any) -> Any:
        """For NumPy or JAX arrays."""
        if not self.centre:
            return rows.astype(self.dtype)
        numpy, shape = rows.__array_namespace__(), (*[1] * (rows.ndim - 1), -1)
        centre, spread = (np.reshape(column, shape) for column in (self.centre, self.spread))
        standard = ((rows - centre) / spread).clip(-1e30, 1e30).astype(self.dtype)
        return _REACH * numpy.asinh(standard / _REACH)


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    """An array whose rows are checked and converted as they are read."""

    array: Any
    intake: Intake

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.read(rows)[1]

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As they are, and converted."""
        read = np.asarray(self.array[rows])
        if self.intake.dtype == "uint8":
            return read, read
        with np.errstate(over="ignore", invalid="ignore"):
            converted = self.intake.convert(require_finite(read, rows, self.intake.columns))
        is_whole = self.intake.dtype == "int32"
        if not (converted == read if is_whole else np.isfinite(converted)).all():
            raise InputError(
                f"this model takes `inputs` that fit {self.intake.dtype}: convert them"
            )
        return read, converted


def require_finite(read: np.ndarray, rows: np.ndarray, columns: Sequence[str]) -> np.ndarray:
    if (finite := np.isfinite(read)).all():
        return read
    place = np.unravel_index(finite.argmin(), read.shape)
    column = columns[place[-1]] if columns else place[-1]
    raise InputError(
        f"row {rows[place[: rows.ndim]]} of `inputs` has "
        f"{'NaN' if np.isnan(read[place]) else 'infinity'} in column {column}: "
        "fill in or remove such rows"
    )
