"""A matmul that may round its inputs to bfloat16, with gradients in the forms that are quick."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

_Pair = tuple[jax.Array, jax.Array]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(x: jax.Array, kernel: jax.Array, dtype: Any) -> jax.Array:
    return jnp.dot(x.astype(dtype), kernel.astype(dtype), preferred_element_type=x.dtype)


def _gradients(dtype: Any, inputs: _Pair, gradient: jax.Array) -> _Pair:
    """XLA's quick CPU matmul takes no transposed left side, nor in bfloat16 a right one. So the
    smallest arrays are copied."""
    x, kernel = inputs
    if x.shape[1] <= gradient.shape[1]:
        of_kernel = matmul(_copied(x.T), gradient, dtype)
    else:
        of_kernel = _copied(matmul(_copied(gradient.T), x, dtype)).T
    if dtype == kernel.dtype:
        return matmul(gradient, kernel.T, dtype), of_kernel
    if gradient.size + x.size < 2 * kernel.size:
        return _copied(matmul(kernel, _copied(gradient.T), dtype)).T, of_kernel
    return matmul(gradient, _copied(kernel.T), dtype), of_kernel


def _copied(matrix: jax.Array) -> jax.Array:
    """Flat, since XLA carries a transposed layout through a barrier, and then leaves bfloat16."""
    is_cpu = jax.default_backend() == "cpu"
    return jax.lax.optimization_barrier(matrix.ravel()).reshape(matrix.shape) if is_cpu else matrix


matmul.defvjp(lambda x, kernel, dtype: (matmul(x, kernel, dtype), (x, kernel)), _gradients)
