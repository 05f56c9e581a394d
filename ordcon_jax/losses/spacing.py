"""Labels of any size in 32 bits, for the losses that depend only on the gaps between labels."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ordcon_jax.losses import checks
from ordcon_jax.losses.collectives import gather
from ordcon_jax.losses.conventions import AxisName

_GRID_BITS = 31
_FAITHFUL = 1e-6  # of the labels' range
_MOST_MERGED = 0.01  # of the distinct labels
_FEWEST_STEPS = 1000
_CURE = "subtract a fixed origin from them in NumPy, before they reach JAX"


def spaced_rows(values: jax.Array, labels: Any, where: Any, axis_name: AxisName) -> checks.Rows:
    """Rows whose labels may have been moved and scaled, so that their differences are exact."""
    labels = checks.numbers(labels, len(values), "labels")
    if checks.known(labels):
        valid = checks.mask(where, len(values))
        counted = np.isfinite(labels) & (valid if checks.known(valid) else True)
        if counted.any() and not _fit_as_they_are(labels[counted]):
            if axis_name is not None and jax.process_count() > 1:
                raise ValueError(f"these labels do not fit in 32 bits: {_CURE}")
            checks.valued_rows(values, labels, where)
            labels = _on_grid(np.where(counted, labels, labels[counted].min()))
        rows = checks.valued_rows(values, labels, where)
        return rows._replace(labels=_wide(rows.labels))
    return _rebased(checks.valued_rows(values, labels, where), axis_name)


def _wide(labels: jax.Array) -> jax.Array:
    if jnp.issubdtype(labels.dtype, jnp.floating):
        return checks.widen(labels)
    return labels.astype(jnp.promote_types(jnp.int32, f"int{8 * labels.dtype.itemsize}"))


def _fit_as_they_are(labels: np.ndarray) -> bool:
    low, high = labels.min().item(), labels.max().item()
    if not jnp.issubdtype(labels.dtype, jnp.floating):
        return max(-low, high) < 2 ** (_GRID_BITS - 1)
    if len(labels) > 1 and _too_coarse(low, high, labels.dtype):
        raise ValueError(f"{labels.dtype} cannot tell labels near {high:g} apart: {_CURE}")
    distinct = np.unique(labels).astype(np.float64)
    with np.errstate(over="ignore"):
        narrow = distinct.astype(jax.dtypes.canonicalize_dtype(np.float64))
    is_faithful = np.abs(narrow - distinct).max() <= _FAITHFUL * (high - low)
    return bool(is_faithful and (narrow[1:] > narrow[:-1]).all())


def _too_coarse(low: Any, high: Any, dtype: Any) -> Any:
    """Whether rounding to float32 has left the labels only a few distinct steps."""
    step = (abs(low) + abs(high)) / 2 * float(np.finfo(np.float32).eps)
    return (np.dtype(dtype).itemsize <= 4) & (step > 2) & (high - low < _FEWEST_STEPS * step)


def _on_grid(labels: np.ndarray) -> np.ndarray:
    """From 0 up, in int32. Whole numbers that share a step, and binary fractions, stay exact."""
    if labels.dtype.kind == "f":
        offsets = labels.astype(np.float64) - labels.min()
        offsets = np.round(np.ldexp(offsets, 62 - np.frexp(offsets.max())[1])).astype(np.uint64)
    else:
        offsets = labels.astype(np.uint64) - np.array(labels.min()).astype(np.uint64)
    offsets //= max(np.gcd.reduce(offsets), np.uint64(1))
    grid = offsets >> np.uint64(max(int(offsets.max()).bit_length() - _GRID_BITS, 0))
    if len(np.unique(grid)) < (1 - _MOST_MERGED) * len(np.unique(labels)):
        raise ValueError(
            "these labels span over two billion times their gaps, which 32 bits cannot hold: "
            "mask the outliers with `where`, or round the labels"
        )
    return grid.astype(np.int32)


def _rebased(rows: checks.Rows, axis_name: AxisName) -> checks.Rows:
    """JAX has cut traced labels to 32 bits already. Where that shows, the loss is NaN."""
    labels = rows.labels if rows.labels.dtype.itemsize >= 4 else _wide(rows.labels)
    everyone, valid = gather((labels, rows.valid), axis_name)
    low = jnp.where(valid, everyone, everyone.max()).min()
    high = jnp.where(valid, everyone, low).max()
    if jnp.issubdtype(labels.dtype, jnp.floating):
        spoilt = _too_coarse(low, high, labels.dtype) & (valid.sum() > 1)
    else:
        labels, spoilt = _wide(jnp.where(rows.valid, labels - low, 0)), _wide(high - low) < 0
    return rows._replace(labels=labels, taint=jnp.where(spoilt, jnp.nan, rows.taint))
