"""ResNets, laid out as in timm so that its weights load."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from ordcon_jax.trunks.layers.convolution import convolve
from ordcon_jax.trunks.layers.normalisation import BatchNorm
from ordcon_jax.trunks.layers.pooling import max_pool


class Layout(NamedTuple):
    width: int
    depths: tuple[int, ...]
    bottleneck: bool


LAYOUTS = {
    "tiny": Layout(16, (1, 1, 1), bottleneck=False),
    "resnet18": Layout(64, (2, 2, 2, 2), bottleneck=False),
    "resnet50": Layout(64, (3, 4, 6, 3), bottleneck=True),
}


class Layer(NamedTuple):
    outputs: int
    size: int
    stride: int


class BlockPlan(NamedTuple):
    name: str
    stage: int
    layers: tuple[Layer, ...]
    shortcut: Layer | None


def stem_plan(layout: Layout) -> Layer:
    return Layer(layout.width, 7, 2)


def block_plans(layout: Layout) -> list[BlockPlan]:
    """The network as data, from which both the Flax module and the ONNX graph are built."""
    plans = []
    channels = layout.width
    for stage, depth in enumerate(layout.depths, start=1):
        width = layout.width * 2 ** (stage - 1)
        for block in range(depth):
            stride = 2 if stage > 1 and block == 0 else 1
            layers: tuple[Layer, ...] = (Layer(width, 3, stride), Layer(width, 3, 1))
            if layout.bottleneck:
                layers = (Layer(width, 1, 1), Layer(width, 3, stride), Layer(4 * width, 1, 1))
            outputs = layers[-1].outputs
            shortcut = Layer(outputs, 1, stride) if stride > 1 or outputs != channels else None
            plans.append(BlockPlan(f"stage{stage}_{block}", stage, layers, shortcut))
            channels = outputs
    return plans


class ConvNorm(nn.Module):
    layer: Layer
    axis_name: str | None
    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, rows: jax.Array | None) -> jax.Array:
        outputs, size, stride = self.layer
        kernel = self.param(
            "kernel", nn.initializers.he_normal(), (size, size, x.shape[-1], outputs)
        )
        x = convolve(x, kernel.astype(x.dtype), stride)
        return BatchNorm(self.axis_name, self.initial_scale, name="norm")(x, rows)


class Block(nn.Module):
    plan: BlockPlan
    axis_name: str | None

    @nn.compact
    def __call__(self, x: jax.Array, rows: jax.Array | None) -> jax.Array:
        *inner, last = self.plan.layers
        y = x
        for number, layer in enumerate(inner, start=1):
            y = nn.relu(ConvNorm(layer, self.axis_name, name=f"conv{number}")(y, rows))
        # A zero scale starts the block as its shortcut, which steadies large batches.
        y = ConvNorm(last, self.axis_name, 0.0, name=f"conv{len(inner) + 1}")(y, rows)
        if self.plan.shortcut:
            x = ConvNorm(self.plan.shortcut, self.axis_name, name="shortcut")(x, rows)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Normalised images to pooled features."""

    layout: Layout
    axis_name: str | None = None
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, rows: jax.Array | None = None) -> jax.Array:
        """`rows` marks the real rows of a training batch, and is None outside training."""
        stem = ConvNorm(stem_plan(self.layout), self.axis_name, name="stem")
        # ReLU and max commute, and there are a quarter of the pixels after the pool.
        x = nn.relu(max_pool(stem(images.astype(self.dtype), rows)))
        for plan in block_plans(self.layout):
            x = Block(plan, self.axis_name, name=plan.name)(x, rows)
        return x.astype(images.dtype).mean((1, 2))
