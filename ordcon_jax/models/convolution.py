"""Convolution with PyTorch's padding, and a faster gradient for CPUs.

XLA's CPU convolution is fast forwards and slow backwards, so there the gradients are rewritten as
forward convolutions and matmuls. Other platforms get XLA's own.
"""

import functools

import jax
import jax.numpy as jnp

_SMALL_MAP = 4  # up to here the kernel is the larger array, and rearranging it costs most


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """`[N, H, W, C]` by `[k, k, C, O]`, with `k // 2` zeros on every side."""
    return (_cpu_convolve if jax.default_backend() == "cpu" else xla_convolve)(x, kernel, stride)


def xla_convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    margin = len(kernel) // 2
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        ((margin, margin), (margin, margin)),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _cpu_convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return xla_convolve(x, kernel, stride)


def _forward(
    x: jax.Array, kernel: jax.Array, stride: int
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return xla_convolve(x, kernel, stride), (x, kernel)


def _backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    size, _, channels, outputs = kernel.shape
    if stride > 1 or size == 1 or x.shape[1] <= _SMALL_MAP:
        _, pull_back = jax.vjp(functools.partial(_by_matmul, stride=stride), x, kernel)
        return pull_back(gradient)
    of_x = xla_convolve(gradient, kernel[::-1, ::-1].swapaxes(2, 3), 1)
    # Shifting x along rows and the gradient along columns copies 6 maps, where patches copy 9.
    rows = jnp.concatenate(_shifted(x, size, 1, axis=1), -1)
    columns = jnp.concatenate(_shifted(gradient, size, 1, axis=2)[::-1], -1)
    of_kernel = rows.reshape(-1, size * channels).T @ columns.reshape(-1, size * outputs)
    return of_x, of_kernel.reshape(size, channels, size, outputs).swapaxes(1, 2)


_cpu_convolve.defvjp(_forward, _backward)


def _by_matmul(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, outputs = len(kernel), kernel.shape[-1]
    rows = _shifted(x, size, stride, axis=1)
    patches = jnp.concatenate([tap for row in rows for tap in _shifted(row, size, stride, 2)], -1)
    product = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, outputs)
    return product.reshape(*patches.shape[:-1], outputs)


def _shifted(x: jax.Array, size: int, stride: int, axis: int) -> list[jax.Array]:
    """What each of a kernel's taps along one axis sees."""
    padding = [(size // 2,) * 2 if other == axis else (0, 0) for other in range(x.ndim)]
    padded = jnp.pad(x, padding)
    return [
        jax.lax.slice_in_dim(padded, tap, tap + x.shape[axis], stride, axis) for tap in range(size)
    ]
