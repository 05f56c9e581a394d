"""Checks on the losses' arguments. Values are checked where known; shapes and types always."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

TEXT_LABELS = (
    "give ordered labels as numbers in their order, such as {'low': 0, 'high': 1}[label], and "
    "number mere names with numpy.unique(names, return_inverse=True)[1]"
)


class Rows(NamedTuple):
    """A checked batch, in float32 or wider, with padding rows set to zero.

    Attributes:
        taint: Per row: 1, or NaN where a traced label is invalid. Losses multiply by it.
        weights: Of each row's own term in the loss; 0 for padding.
    """

    values: jax.Array
    labels: jax.Array
    valid: jax.Array
    taint: jax.Array
    weights: jax.Array


def known(array: Any) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(array))


def widen(array: Any) -> jax.Array:
    array = jnp.asarray(array)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def matrix(array: Any, name: str) -> jax.Array:
    array = widen(array)
    if array.ndim != 2 or not array.shape[0]:
        raise ValueError(f"{name} must be a matrix with at least one row, not shape {array.shape}")
    return array


def two_views(first: Any, second: Any) -> tuple[jax.Array, jax.Array]:
    first, second = matrix(first, "first_view"), matrix(second, "second_view")
    if first.shape != second.shape:
        raise ValueError(f"the views must have one shape, not {first.shape} and {second.shape}")
    return first, second


def vector(array: Any, length: int, name: str) -> Any:
    """Known values stay in NumPy, where they can be read under `jit` and keep all their bits."""
    array = np.asarray(array) if known(array) else jnp.asarray(array)
    if array.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), not {array.shape}")
    return array


def numbers(labels: Any, length: int, name: str) -> Any:
    """A vector of real numbers. Dates and durations count in their own unit."""
    labels = vector(labels, length, name)
    if labels.dtype.kind in "mM":
        ticks = labels.astype(np.int64)
        return np.where(np.isnat(labels), np.nan, ticks) if np.isnat(labels).any() else ticks
    if labels.dtype.kind in "USOc":
        raise TypeError(f"{name} must be numbers, not {labels.dtype}: {TEXT_LABELS}")
    return labels


def mask(where: Any, length: int) -> Any:
    if where is None:
        return np.ones(length, bool)
    where = vector(where, length, "where")
    if where.dtype != bool:
        raise TypeError(f"where must be boolean, not {where.dtype}")
    return where


def positive(number: Any, name: str) -> None:
    if jnp.shape(number) or (known(number) and not np.asarray(number) > 0):
        raise ValueError(f"{name} must be one positive number, not {number}")


def proxy_rows(
    features: Any, labels: Any, proxies: Any, temperature: Any, where: Any
) -> tuple[Rows, jax.Array]:
    """Rows whose labels index `proxies`, and those proxies in the same type."""
    positive(temperature, "temperature")
    features, proxies = matrix(features, "features"), matrix(proxies, "proxies")
    if proxies.shape[1] != features.shape[1]:
        raise ValueError(
            f"proxies are {proxies.shape[1]} wide and features {features.shape[1]}; they must match"
        )
    dtype = jnp.result_type(features, proxies)
    return indexed_rows(features.astype(dtype), labels, len(proxies), where), proxies.astype(dtype)


def label_values(values: Any, classes: int, dtype: Any) -> jax.Array:
    """Counted from the first, since only their gaps matter; NaN if traced and not ascending."""
    if values is None:
        return jnp.arange(classes, dtype=dtype)
    values = numbers(values, classes, "label_values")
    ascending = (values[1:] > values[:-1]).all()
    if known(values) and not (np.isfinite(values).all() and ascending):
        raise ValueError(
            "label_values must be finite and ascending, as index_labels returns them; "
            "keep large ones, such as timestamps, in NumPy"
        )
    if jnp.issubdtype(values.dtype, jnp.integer):
        values = values.astype(f"uint{8 * values.dtype.itemsize}")  # then no gap overflows
    else:
        values = values.astype(np.float64) if known(values) else widen(values)
    return jnp.where(ascending, (values - values[0]).astype(dtype), jnp.nan)


def indexed_rows(values: jax.Array, labels: Any, classes: int, where: Any) -> Rows:
    """Rows whose labels are indices below `classes`."""
    labels, valid = _integers(labels, len(values), "labels"), mask(where, len(values))
    wide = labels.astype(int)  # in a narrow type, the classes beyond its range would wrap around
    rule = f"labels must be indices from 0 to {classes - 1}"
    return _rows(values, wide, valid, (wide >= 0) & (wide < classes), rule)


def named_rows(values: jax.Array, names: Any, where: Any) -> Rows:
    """Rows whose labels only tell which belong together."""
    names, valid = _integers(names, len(values), "identities"), mask(where, len(values))
    # JAX would wrap larger numbers around, and merge people.
    fits = names.astype(jax.dtypes.canonicalize_dtype(names.dtype)) == names
    rule = "identities must fit in 32 bits, as numpy.unique(..., return_inverse=True)[1] do"
    return _rows(values, names, valid, fits, rule)


def valued_rows(values: jax.Array, labels: Any, where: Any) -> Rows:
    """Rows whose labels are any finite numbers."""
    labels, valid = numbers(labels, len(values), "labels"), mask(where, len(values))
    finite = np.isfinite(labels) if known(labels) else jnp.isfinite(labels)
    return _rows(values, labels, valid, finite, "labels must be finite")


def weighted(rows: Rows, weights: Any) -> Rows:
    if weights is None:
        return rows
    weights = numbers(weights, len(rows.values), "weights")
    sound = (weights >= 0) & (weights < np.inf)
    checked = _rows(
        rows.values, weights, rows.valid, sound, "weights must be finite, and 0 or more"
    )
    weights = checked.labels.astype(rows.values.dtype)
    return rows._replace(taint=rows.taint * checked.taint, weights=weights)


def _integers(labels: Any, length: int, name: str) -> Any:
    labels = numbers(labels, length, name)
    if not jnp.issubdtype(labels.dtype, jnp.integer):
        raise TypeError(f"{name} must be integers, not {labels.dtype}; index_labels makes them")
    return labels


def _rows(values: jax.Array, labels: Any, valid: Any, sound: Any, rule: str) -> Rows:
    if known((sound, valid)) and (unsound := valid & ~sound).any():
        raise ValueError(f"{rule}; row {unsound.argmax()} has {labels[unsound.argmax()]}")
    return Rows(
        values if known(valid) and valid.all() else jnp.where(valid[:, None], values, 0),
        jnp.where(valid & sound, labels, 0),
        jnp.asarray(valid),
        jnp.where(valid & ~sound, jnp.nan, 1).astype(values.dtype),
        jnp.asarray(valid, values.dtype),
    )
