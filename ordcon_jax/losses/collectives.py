"""Operations over the whole batch, whether it lies on one device or along a named axis."""

from typing import TypeVar

import jax
import jax.numpy as jnp

from ordcon_jax.losses.checks import Rows
from ordcon_jax.losses.conventions import AxisName

T = TypeVar("T")


def gather(local: T, axis_name: AxisName) -> T:
    return local if axis_name is None else jax.lax.all_gather(local, axis_name, tiled=True)


def total(local: jax.Array, axis_name: AxisName) -> jax.Array:
    return local if axis_name is None else jax.lax.psum(local, axis_name)


def row_numbers(rows: int, axis_name: AxisName) -> jax.Array:
    """The places of this device's rows in the gathered batch."""
    return jnp.arange(rows) + (0 if axis_name is None else rows * jax.lax.axis_index(axis_name))


def average(local_sum: jax.Array, counts: jax.Array, rows: Rows, axis_name: AxisName) -> jax.Array:
    """The batch's weighted sum over its weighted count of terms, or 0 where nothing counts."""
    count = total((counts * rows.weights).sum(), axis_name)
    return total(local_sum * rows.taint.max(), axis_name) / jnp.where(count > 0, count, 1)


def mean_over_rows(losses: jax.Array, rows: Rows, axis_name: AxisName) -> jax.Array:
    return average(
        (jnp.where(rows.valid, losses, 0) * rows.weights).sum(), rows.valid, rows, axis_name
    )
