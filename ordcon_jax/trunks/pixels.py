"""Resizing and normalising images."""

import jax
import jax.numpy as jnp
import numpy as np

Fraction = jax.Array | float

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(1, 1, 1, 3)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32).reshape(1, 1, 1, 3)


def resampling_matrix(
    source: int, target: int, span: Fraction = 1.0, centre: Fraction = 0.5
) -> jax.Array:
    """`[target, source]` bilinear weights for a window along one axis.

    `span` and `centre` are fractions of the source. A negative span mirrors, and beyond the edge
    the border is repeated.
    """
    positions = (centre + span * ((jnp.arange(target) + 0.5) / target - 0.5)) * source - 0.5
    distances = jnp.clip(positions, 0, source - 1)[:, None] - jnp.arange(source)[None, :]
    reach = jnp.maximum(jnp.abs(span) * source / target, 1)
    weights = jnp.maximum(1 - jnp.abs(distances) / reach, 0)
    return weights / weights.sum(-1, keepdims=True)


def resize(images: jax.Array, height: int, width: int) -> jax.Array:
    if images.shape[1:3] == (height, width):
        return images
    down, across = map(resampling_matrix, images.shape[1:3], (height, width))
    return jnp.einsum("yh,nhwc,xw->nyxc", down, images, across)


def window(
    images: jax.Array, side: int, span: Fraction, down: Fraction, across: Fraction
) -> jax.Array:
    """A square of each image, `side` pixels wide, by its span and its centre."""
    rows = resampling_matrix(images.shape[1], side, span, down)
    columns = resampling_matrix(images.shape[2], side, span, across)
    return jnp.einsum("yh,nhwc,xw->nyxc", rows, images, columns)


def normalise(images: jax.Array) -> jax.Array:
    """`[N, H, W, 3]` from 0 to 1, to ImageNet's standard scores."""
    return (images - IMAGENET_MEAN) / IMAGENET_STD


def bicubic_matrix(source: int, target: int) -> np.ndarray:
    """`[target, source]` weights of PyTorch's bicubic resizing, whose kernel is not JAX's."""
    positions = ((np.arange(target) + 0.5) * source / target - 0.5)[:, None]
    taps = np.floor(positions).astype(int) + np.arange(-1, 3)
    x, a = np.abs(positions - taps), -0.75
    weights = np.where(x <= 1, ((a + 2) * x - a - 3) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4))
    matrix = np.zeros((target, source), np.float32)
    np.add.at(matrix, (np.arange(target)[:, None], taps.clip(0, source - 1)), weights)
    return matrix
