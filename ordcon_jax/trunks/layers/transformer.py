"""A pre-norm transformer block with LayerScale, on `[images x tokens, width]` rows.

What is not a matmul is bound by memory, so every scale and shift is folded into the neighbouring
kernel, which is far smaller than the activations, and the gradients keep as little as they can.
"""

import functools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from ordcon_jax.trunks.layers.fused import as_one_operator
from ordcon_jax.trunks.layers.matmul import matmul

_EPSILON = 1e-6

_Pair = tuple[jax.Array, jax.Array]


class Affine(NamedTuple):
    """`x @ kernel + bias`."""

    kernel: jax.Array
    bias: jax.Array

    def after(self, scale: jax.Array, shift: jax.Array) -> "Affine":
        """The map that takes `x` where this one took `x * scale + shift`."""
        return Affine(self.kernel * scale[:, None], self.bias + shift @ self.kernel)

    def times(self, scale: jax.Array) -> "Affine":
        return Affine(self.kernel * scale[None], self.bias * scale)

    def __call__(self, x: jax.Array, dtype: Any) -> jax.Array:
        return matmul(x, self.kernel, dtype) + self.bias[None]


class Linear(nn.Module):
    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> Affine:
        kernel = self.param("kernel", nn.initializers.normal(0.02), (inputs, outputs))
        return Affine(kernel, self.param("bias", nn.initializers.zeros, (outputs,)))


class Norm(nn.Module):
    """A layer norm's scale and shift, which follow `standardise`."""

    @nn.compact
    def __call__(self, width: int) -> tuple[jax.Array, jax.Array]:
        scale = self.param("scale", nn.initializers.ones, (width,))
        return scale, self.param("bias", nn.initializers.zeros, (width,))


class Block(nn.Module):
    heads: int
    tokens: int
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, dtype = x.shape[-1], self.dtype
        first, second = (self.param(f"scale{n}", nn.initializers.ones, (width,)) for n in "12")
        roles = Linear(name="roles")(width, 3 * width).after(*Norm(name="norm1")(width))
        output = Linear(name="output")(width, width).times(first)
        x += output(_attend(roles(standardise(x), dtype), self.heads, self.tokens, dtype), dtype)
        widen = Linear(name="mlp1")(width, 4 * width).after(*Norm(name="norm2")(width))
        narrow = Linear(name="mlp2")(4 * width, width).times(second)
        return x + narrow(_gelu(widen(standardise(x), dtype)), dtype)


@jax.custom_vjp
@as_one_operator("LayerNormalization", epsilon=_EPSILON)
def standardise(x: jax.Array) -> jax.Array:
    """Each row to mean 0 and variance 1."""
    return _standardised(x)[0]


def _standardised(x: jax.Array) -> tuple[jax.Array, _Pair]:
    centred = x - x.mean(-1, keepdims=True)
    factor = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + _EPSILON)
    standard = centred * factor
    return standard, (standard, factor)


def _standardise_gradient(kept: _Pair, gradient: jax.Array) -> tuple[jax.Array]:
    standard, factor = kept
    along = (gradient * standard).mean(-1, keepdims=True)
    return (factor * (gradient - gradient.mean(-1, keepdims=True) - standard * along),)


standardise.defvjp(_standardised, _standardise_gradient)


@jax.checkpoint
@as_one_operator("Gelu")
def _gelu(x: jax.Array) -> jax.Array:
    """The exact one. JAX's own goes through erfc, which takes twice as long."""
    return x * (0.5 + 0.5 * jax.lax.erf(x * math.sqrt(0.5)))


def _attend(roles: jax.Array, heads: int, tokens: int, dtype: Any) -> jax.Array:
    """From each token's query, key and value, side by side."""
    width = roles.shape[-1] // 3
    dtype = roles.dtype if jax.default_backend() == "cpu" else dtype  # it lacks these in bfloat16
    query, key, value = (
        role.reshape(-1, tokens, heads, width // heads).swapaxes(1, 2).astype(dtype)
        for role in jnp.split(roles, 3, -1)
    )
    product = functools.partial(jnp.einsum, preferred_element_type=roles.dtype)
    weights = _softmax(product("nhqd,nhkd->nhqk", query / math.sqrt(width // heads), key))
    mixed = product("nhqk,nhkd->nhqd", weights.astype(dtype), value)
    return mixed.swapaxes(1, 2).reshape(-1, width)


@jax.custom_jvp
@as_one_operator("Softmax")
def _softmax(x: jax.Array) -> jax.Array:
    return jax.nn.softmax(x)


@_softmax.defjvp
def _softmax_change(inputs: tuple[jax.Array], changes: tuple[jax.Array]) -> _Pair:
    weights, (change,) = _softmax(*inputs), changes
    return weights, weights * (change - (weights * change).sum(-1, keepdims=True))
