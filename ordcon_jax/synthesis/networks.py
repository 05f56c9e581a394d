"""The generator and its critics. Images run from -1 to 1."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ordcon_jax.trunks.layers.convolution import convolve


class Conv(nn.Module):
    outputs: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param(
            "kernel", nn.initializers.he_normal(), (3, 3, x.shape[-1], self.outputs)
        )
        bias = self.param("bias", nn.initializers.zeros, (self.outputs,))
        return nn.leaky_relu(convolve(x, kernel, self.stride) + bias[None, None, None], 0.2)


def _unfold(x: jax.Array) -> jax.Array:
    """Twice the side, from a quarter of the channels."""
    images, height, width, _ = x.shape
    blocks = x.reshape(images, height, width, 2, 2, -1)
    return blocks.swapaxes(2, 3).reshape(images, 2 * height, 2 * width, -1)


class Generator(nn.Module):
    """The change that takes a face to an age. Adding it to the face keeps the face's detail."""

    width: int

    @nn.compact
    def __call__(self, faces: jax.Array, source: jax.Array, target: jax.Array) -> jax.Array:
        """`source` and `target` are `[N]` ages of groups, as shares of the oldest group's."""
        ages = jnp.stack([source, target, jnp.sqrt(source), jnp.sqrt(target)], -1)
        condition = nn.tanh(nn.Dense(4 * self.width)(4 * ages - 2))

        def steered(x: jax.Array) -> jax.Array:
            scale, shift = jnp.split(nn.Dense(2 * x.shape[-1])(condition)[:, None, None], 2, -1)
            return x * (1 + scale / 2) + shift / 2

        # Faces are aligned, so a learned map tells each layer which part it is looking at.
        half = Conv(self.width, 2)(faces)
        half += self.param("places", nn.initializers.normal(0.1), half.shape[1:])[None]
        x = Conv(2 * self.width, 2)(half)
        for _ in range(2):
            x += Conv(2 * self.width)(steered(x)) / 2
        x = Conv(self.width)(steered(half + _unfold(nn.Dense(4 * self.width)(x))))
        change = _unfold(nn.Dense(4 * 3, kernel_init=nn.initializers.zeros)(x))
        # The further the age moves, the more may change; at its own age a face stays as it is.
        return nn.tanh(change) * jnp.sqrt(jnp.abs(target - source))[:, None, None, None]


class Critic(nn.Module):
    """Strided convolutions and a dense layer: a verdict per age group, or an identity embedding."""

    width: int
    outputs: int

    @nn.compact
    def __call__(self, faces: jax.Array) -> jax.Array:
        x = faces
        for multiple in (1, 2, 4, 4):
            x = Conv(multiple * self.width, 2)(x)
        return nn.Dense(self.outputs)(x.reshape(len(x), -1))
