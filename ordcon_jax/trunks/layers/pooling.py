"""The ResNet stem's max pool, with a gradient for CPUs that needs no scatter."""

import functools
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp

_TAPS = list(itertools.product(range(3), range(3)))


def max_pool(x: jax.Array) -> jax.Array:
    """3 x 3 windows with stride 2 and one pixel of padding."""
    even = x.shape[1] % 2 == 0 and x.shape[2] % 2 == 0
    return (_cpu_max_pool if even and jax.default_backend() == "cpu" else xla_max_pool)(x)


def xla_max_pool(x: jax.Array) -> jax.Array:
    return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


@jax.custom_vjp
def _cpu_max_pool(x: jax.Array) -> jax.Array:
    return xla_max_pool(x)  # outside training, so exports hold nothing CPU-specific


def _forward(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    _, height, width, _ = x.shape
    padded = jnp.pad(x, ((0, 0), (1, 0), (1, 0), (0, 0)), constant_values=-jnp.inf)
    taps = [padded[:, i : i + height - 1 : 2, j : j + width - 1 : 2] for i, j in _TAPS]
    pooled = xla_max_pool(x)
    winner = jnp.zeros(pooled.shape, jnp.int32)
    for tap in reversed(range(len(taps))):
        winner = jnp.where(taps[tap] == pooled, tap, winner)
    return pooled, winner


def _backward(winner: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    batch, height, width, channels = gradient.shape
    winner, gradient = (jnp.pad(a, ((0, 0), (0, 1), (0, 1), (0, 0))) for a in (winner, gradient))

    def through(i: int, j: int) -> jax.Array:
        # Tap 0 of a window is the last pixel of the window before it.
        top, left = int(i == 0), int(j == 0)
        window = (slice(None), slice(top, top + height), slice(left, left + width))
        return jnp.where(winner[window] == _TAPS.index((i, j)), gradient[window], 0)

    def pixels(row_taps: tuple[int, ...], column_taps: tuple[int, ...]) -> jax.Array:
        return functools.reduce(jnp.add, (through(i, j) for i in row_taps for j in column_taps))

    even_then_odd = ((1,), (0, 2))
    rows = [jnp.concatenate([pixels(i, j) for j in even_then_odd], -1) for i in even_then_odd]
    return (jnp.stack(rows, axis=2).reshape(batch, 2 * height, 2 * width, channels),)


_cpu_max_pool.defvjp(_forward, _backward)
