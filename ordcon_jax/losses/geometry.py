"""Lengths, distances and log-sum-exps whose values and gradients stay finite."""

import jax
import jax.numpy as jnp

from ordcon_jax.losses.collectives import total
from ordcon_jax.losses.conventions import AxisName

# A squared distance from the Gram matrix carries this many roundings of the squared lengths.
_ROUNDINGS = 16


def dot(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a @ b.T` at full precision, which GPUs and TPUs do not use unless asked."""
    return jnp.einsum("id,jd->ij", a, b, precision="highest")


def inverse_root(squared: jax.Array, zero: jax.Array) -> jax.Array:
    """`1 / sqrt(squared)`, or 0 where `zero`. The inner `where` keeps the gradient finite."""
    return jnp.where(zero, 0, jax.lax.rsqrt(jnp.where(zero, 1, squared)))


def inverse_lengths(vectors: jax.Array) -> jax.Array:
    squared = jnp.square(vectors).sum(-1, keepdims=True)
    return inverse_root(squared, squared < _negligible(squared))


def unit(vectors: jax.Array) -> jax.Array:
    """Unit vectors along the last axis. A zero vector stays zero."""
    return vectors * inverse_lengths(vectors)


def _negligible(squared: jax.Array) -> float:
    """Below this, the derivative of an inverse root overflows."""
    return float(jnp.finfo(squared.dtype).tiny) ** 0.6


def centred(points: jax.Array, valid: jax.Array, axis_name: AxisName = None) -> jax.Array:
    """Move the batch to the origin, so that the Gram form subtracts small numbers.

    For functions of differences only: the shift gets no gradient. Padding must be zero, and stays.
    """
    count = jnp.maximum(total(valid.sum(), axis_name), 1)
    mean = total(jax.lax.stop_gradient(points).sum(0, keepdims=True), axis_name) / count
    return jnp.where(valid[:, None], points - mean, 0)


def squared_distances(
    gram: jax.Array, row_squares: jax.Array, column_squares: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Squared distances from dot products, and which of them are zero to within rounding."""
    lengths = row_squares[:, None] + column_squares[None, :]
    squared = lengths - 2 * gram
    noise = _ROUNDINGS * jnp.finfo(gram.dtype).eps * lengths
    return squared, squared <= noise + _negligible(squared)


def inverse_distances(
    gram: jax.Array, row_squares: jax.Array, column_squares: jax.Array
) -> jax.Array:
    """`1 / distance`, or 0 for points that coincide, which have no direction between them."""
    return inverse_root(*squared_distances(gram, row_squares, column_squares))


def masked_logsumexp(logits: jax.Array, keep: jax.Array) -> jax.Array:
    """Along the last axis, over the kept entries; 0 where none is kept."""
    peak = jax.lax.stop_gradient(jnp.where(keep, logits, -jnp.inf).max(-1, keepdims=True))
    peak = jnp.where(peak == -jnp.inf, 0, peak)
    mass = jnp.exp(jnp.where(keep, logits - peak, -jnp.inf)).sum(-1)
    return jnp.log(jnp.where(mass == 0, 1, mass)) + peak[..., 0]
