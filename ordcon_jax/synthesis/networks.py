"""The generator and its critics. Images run from -1 to 1."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jax.typing import ArrayLike

from ordcon_jax.trunks.layers.convolution import convolve
from ordcon_jax.trunks.pixels import resize

_FLOW_SIDE = 12
# How far a unit of each map's parameters goes, which sets how quickly it learns.
_FLOW_GAIN, _SHADING_GAIN = 0.9, 3.0
_BLACK = 0.3  # shading is in proportion to a pixel's level, counted from this far below black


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
    channels: int = 3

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
        change = _unfold(nn.Dense(4 * self.channels, kernel_init=nn.initializers.zeros)(x))
        # The further the age moves, the more may change; at its own age a face stays as it is.
        return nn.tanh(change) * jnp.sqrt(jnp.abs(target - source))[:, None, None, None]


def age_curves(shares: ArrayLike) -> jax.Array:
    """`[N, 3]`: what ages a face is a sum of these, which change fastest in childhood."""
    return jnp.stack([jnp.power(shares, power) for power in (0.5, 1.0, 1.5)], -1)


class Reshaper(nn.Module):
    """Faces at other ages: shaded, which keeps their colour, and then warped.

    The warp and part of the shading are the same for all faces, and symmetric.
    """

    width: int
    side: int

    @nn.compact
    def __call__(self, faces: jax.Array, source: jax.Array, target: jax.Array) -> jax.Array:
        years, size = age_curves(target) - age_curves(source), faces.shape[1]

        def shared(name: str, side: int, in_mirror: list[int]) -> jax.Array:
            shape = (years.shape[1], side, side, len(in_mirror))
            maps = self.param(name, nn.initializers.zeros, shape)
            mirrored = maps[:, :, ::-1] * jnp.array([[[in_mirror]]], maps.dtype)
            return jnp.einsum("nk,kyxc->nyxc", years, (maps + mirrored) / 2)

        own = Generator(self.width, 1)(resize(faces, self.side, self.side), source, target)
        shading = resize(own + _SHADING_GAIN * shared("shading", self.side, [1]), size, size)
        shaded = faces + shading * (1 + faces / (1 + _BLACK))
        flow = _FLOW_GAIN * size * resize(shared("flow", _FLOW_SIDE, [1, -1]), size, size)
        return jnp.clip(jax.vmap(_warped)(shaded, flow), -1, 1)


def _warped(image: jax.Array, flow: jax.Array) -> jax.Array:
    places = list(jnp.indices(image.shape[:2]) + flow.transpose(2, 0, 1))
    return jax.vmap(lambda plane: map_coordinates(plane, places, 1, "nearest"), -1, -1)(image)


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
