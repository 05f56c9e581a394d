"""All dot products of a batch with itself, and their gradient, using that they are symmetric."""

import jax
import jax.numpy as jnp
import numpy as np

from ordcon_jax.losses.geometry import dot

_TILE = 512  # rows of a product that stays in a CPU's cache
_STRIP = 16


def gram_of(features: jax.Array) -> jax.Array:
    """On a CPU, only the upper tiles are multiplied. JAX moves the last ones back to fit."""
    count = len(features)
    tiles = -(-count // _TILE)
    if tiles < 3 or jax.default_backend() != "cpu":
        return dot(features, features)
    size = -(-count // tiles)

    def fill(gram: jax.Array, corner: jax.Array) -> tuple[jax.Array, None]:
        tile = dot(*(jax.lax.dynamic_slice_in_dim(features, start, size) for start in corner))
        gram = jax.lax.dynamic_update_slice(gram, tile, tuple(corner))
        return jax.lax.dynamic_update_slice(gram, tile.T, tuple(corner[::-1])), None

    corners = jnp.asarray(size * np.transpose(np.triu_indices(tiles)))
    return jax.lax.scan(fill, jnp.zeros_like(features, shape=(count, count)), corners)[0]


def gram_gradient(of_gram: jax.Array, features: jax.Array) -> jax.Array:
    """`(of_gram + of_gram.T) @ features`, in parts, so that no second square is held."""
    count = len(features)
    parts = -(-count // (2 * _TILE)) if jax.default_backend() == "cpu" else 1
    size = -(-count // parts)

    def fill(part: jax.Array, gradient: jax.Array) -> jax.Array:
        start = part * size
        rows, columns = (
            jax.lax.dynamic_slice_in_dim(of_gram, start, size, axis) for axis in (0, 1)
        )
        product = jnp.matmul(rows + _transposed(columns), features, precision="highest")
        return jax.lax.dynamic_update_slice_in_dim(gradient, product, start, 0)

    return jax.lax.fori_loop(0, parts, fill, jnp.zeros_like(features))


def _transposed(matrix: jax.Array) -> jax.Array:
    """On a CPU, strip by strip: XLA's own transpose misses the cache on every element."""
    strips, remainder = divmod(len(matrix), _STRIP)
    if remainder or len(matrix) < _TILE or jax.default_backend() != "cpu":
        return matrix.T
    turned = jax.lax.map(jnp.transpose, matrix.reshape(strips, _STRIP, -1))
    return turned.swapaxes(0, 1).reshape(matrix.shape[::-1])
