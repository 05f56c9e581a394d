"""Convolution with PyTorch's padding, and a faster gradient for CPUs.

XLA's CPU convolution is fast forwards and slow backwards, so there the gradients are rewritten as
forward convolutions and matmuls. In bfloat16 only its matmul is fast, and does all the work. Other
platforms get XLA's own.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ordcon_jax.trunks.layers.matmul import matmul

_LAYOUT = ("NHWC", "HWIO", "NHWC")
_FEWEST_CHANNELS = 16  # for copies of a pixel to be quick
_LARGE_MAP = 16  # above this, copies of shifted maps no longer fit in the cache
_SMALL_MAP = 4  # up to here the kernel is the larger array, and rearranging it costs most


def convolve(x: jax.Array, kernel: jax.Array, stride: int, dtype: Any = None) -> jax.Array:
    """`[N, H, W, C]` by `[k, k, C, O]`, with `k // 2` zeros on every side.

    On a CPU, a `dtype` narrower than that of `x` is the one that the products take.
    """
    if jax.default_backend() != "cpu":
        return xla_convolve(x, kernel, stride)
    if dtype in (None, x.dtype) or x.shape[-1] < _FEWEST_CHANNELS:
        return _cpu_convolve(x, kernel, stride)
    if stride == 1 and x.shape[1] > _SMALL_MAP:
        return _by_matmul_of_rows(x, kernel, dtype)
    return _by_matmul(x, kernel, stride, functools.partial(matmul, dtype=dtype))


def xla_convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    margin = len(kernel) // 2
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        ((margin, margin), (margin, margin)),
        dimension_numbers=_LAYOUT,
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _cpu_convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    if min(x.shape[1:3]) >= len(kernel):
        return xla_convolve(x, kernel, stride)
    # On a map smaller than its kernel, XLA falls back to a far slower CPU routine.
    return jax.lax.platform_dependent(
        x,
        kernel,
        cpu=functools.partial(_by_matmul, stride=stride),
        default=functools.partial(xla_convolve, stride=stride),  # an export may run elsewhere
    )


def _by_matmul(
    x: jax.Array, kernel: jax.Array, stride: int, times: Callable[..., jax.Array] = jnp.matmul
) -> jax.Array:
    taps = range(-(len(kernel) // 2), len(kernel) // 2 + 1)
    product = times(_patches(x, taps, taps, stride), kernel.reshape(-1, kernel.shape[-1]))
    return product.reshape(*x[:, ::stride, ::stride].shape[:3], kernel.shape[-1])


def _by_matmul_of_rows(x: jax.Array, kernel: jax.Array, dtype: Any) -> jax.Array:
    """Each row of the kernel meets each row of x, and the results are shifted into place. For a
    3 x 3 kernel that copies 6 maps, where patches copy 9."""
    size, _, channels, outputs = kernel.shape
    taps = range(-(size // 2), size // 2 + 1)
    by_row = kernel.transpose(1, 2, 0, 3).reshape(size * channels, size * outputs)
    product = matmul(_patches(x, [0], taps, 1), by_row, dtype).reshape(*x.shape[:3], -1)
    zero, unchanged = jnp.zeros((), x.dtype), (0, 0, 0)
    shifted = (
        jax.lax.pad(row, zero, (unchanged, (-tap, tap, 0), unchanged, unchanged))
        for tap, row in zip(taps, jnp.split(product, size, -1), strict=True)
    )
    return functools.reduce(jnp.add, shifted)


def _forward(
    x: jax.Array, kernel: jax.Array, stride: int
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _cpu_convolve(x, kernel, stride), (x, kernel)


def _backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    return (
        _input_gradient(gradient, kernel, stride, x.shape),
        _kernel_gradient(gradient, x, len(kernel), stride),
    )


_cpu_convolve.defvjp(_forward, _backward)


def _input_gradient(
    gradient: jax.Array, kernel: jax.Array, stride: int, shape: tuple[int, ...]
) -> jax.Array:
    size, _, channels, outputs = kernel.shape
    if stride == 1 and size > 1 and shape[1] > _SMALL_MAP:
        return xla_convolve(gradient, kernel[::-1, ::-1].swapaxes(2, 3), 1)
    per_tap = gradient.reshape(-1, outputs) @ kernel.reshape(-1, outputs).T
    per_tap = per_tap.reshape(*gradient.shape[:3], size, size, channels)

    def spread(row: int, column: int) -> jax.Array:
        """Put what one tap received back on the pixels that it read."""
        padding = [(0, 0, 0)] * 4
        for axis, tap in ((1, row), (2, column)):
            before, covered = tap - size // 2, (gradient.shape[axis] - 1) * stride + 1
            padding[axis] = (before, shape[axis] - before - covered, stride - 1)
        return jax.lax.pad(per_tap[:, :, :, row, column], jnp.zeros((), gradient.dtype), padding)

    return functools.reduce(jnp.add, (spread(*tap) for tap in np.ndindex(size, size)))


def _kernel_gradient(gradient: jax.Array, x: jax.Array, size: int, stride: int) -> jax.Array:
    channels, outputs = x.shape[-1], gradient.shape[-1]
    if size > 1 and x.shape[1] > _LARGE_MAP:
        return _kernel_gradient_by_convolution(gradient, x, size, stride)
    taps = range(-(size // 2), size // 2 + 1)
    if stride == 1 and size > 1 and x.shape[1] > _SMALL_MAP:
        # Shifting x along rows and the gradient along columns copies 6 maps, where patches copy 9.
        product = _patches(x, taps, [0], 1).T @ _patches(gradient, [0], taps[::-1], 1)
        return product.reshape(size, channels, size, outputs).swapaxes(1, 2)
    product = _patches(x, taps, taps, stride).T @ gradient.reshape(-1, outputs)
    return product.reshape(size, size, channels, outputs)


def _kernel_gradient_by_convolution(
    gradient: jax.Array, x: jax.Array, size: int, stride: int
) -> jax.Array:
    """A forward convolution, in which x's channels are the images and its images the channels."""
    images, height, width, channels = x.shape
    # XLA's matmul transposes faster than its transpose does.
    by_channel = jnp.eye(channels, dtype=x.dtype) @ x.transpose(1, 2, 0, 3).reshape(-1, channels).T
    return jax.lax.conv_general_dilated(
        by_channel.reshape(channels, height, width, images),
        gradient.transpose(1, 2, 0, 3),
        (1, 1),
        [(size // 2, size // 2 - (side - 1) % stride) for side in (height, width)],
        rhs_dilation=(stride, stride),
        dimension_numbers=_LAYOUT,
    ).transpose(1, 2, 0, 3)


def _patches(x: jax.Array, down: Sequence[int], across: Sequence[int], stride: int) -> jax.Array:
    """A row for each output pixel, holding the channels at each offset from it."""
    channels = x.shape[-1]
    rows = math.prod(x[:, ::stride, ::stride].shape[:3])
    return _with_offsets(_with_offsets(x, across, stride, 2), down, stride, 1).reshape(
        rows, len(down) * len(across) * channels
    )


def _with_offsets(x: jax.Array, offsets: Sequence[int], stride: int, axis: int) -> jax.Array:
    margin = max(offsets)
    padded = jnp.pad(x, [(margin, margin) if other == axis else (0, 0) for other in range(4)])
    starts = (margin + offset for offset in offsets)
    shifted = [jax.lax.slice_in_dim(padded, at, at + x.shape[axis], stride, axis) for at in starts]
    return jnp.concatenate(shifted, -1)
