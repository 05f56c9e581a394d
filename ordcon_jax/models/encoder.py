"""The whole network: a trunk, parallel age and identity feature layers, and their heads."""

import dataclasses
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from ordcon_jax.losses import gradient_reversal
from ordcon_jax.trunks.pixels import normalise, resize
from ordcon_jax.trunks.resnet import LAYOUTS, ResNet

HeadKind = Literal["linear", "expectation", "ranks"]
Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Architecture:
    """What is needed to rebuild the network's feature layers.

    Attributes:
        backbone: A ResNet of `LAYOUTS`, or the name of a frozen source of embeddings.
        input_size: The side that a ResNet resizes crops to, or the embeddings' width.
        identity_width: 0 for a model of age alone.
        adapter_width: The hidden width of the adapter on embeddings; 0 keeps it linear.
    """

    backbone: str
    input_size: int
    age_width: int
    identity_width: int = 0
    adapter_width: int = 0

    @property
    def takes_images(self) -> bool:
        return self.backbone in LAYOUTS

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.input_size, self.input_size, 3) if self.takes_images else (self.input_size,)


class Standardise(nn.Module):
    """A fixed shift and one overall scale, set from training data before a stage starts."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        centre = self.variable("constants", "centre", jnp.zeros, (1, x.shape[-1]))
        scale = self.variable("constants", "scale", jnp.ones, ())
        return (x - centre.value) / scale.value


class Adapter(nn.Module):
    """The trunk on frozen embeddings. It starts as the identity."""

    hidden_width: int

    @nn.compact
    def __call__(self, embeddings: jax.Array) -> jax.Array:
        x = Standardise(name="standardise")(embeddings)
        width, zeros = x.shape[-1], nn.initializers.zeros
        y = x + nn.Dense(width, kernel_init=zeros, name="linear")(x)
        if self.hidden_width:
            hidden = nn.relu(nn.Dense(self.hidden_width, name="hidden")(x))
            y += nn.Dense(width, kernel_init=zeros, name="output")(hidden)
        return y


class Encoder(nn.Module):
    """Inputs to `{"age": [N, d], "identity": [N, d]}` features; a bundle holds its variables."""

    architecture: Architecture
    axis_name: str | None = None
    dtype: Any = jnp.float32

    def setup(self) -> None:
        plan = self.architecture
        self.trunk: nn.Module
        if plan.takes_images:
            self.trunk = ResNet(LAYOUTS[plan.backbone], self.axis_name, self.dtype)
        else:
            self.trunk = Adapter(plan.adapter_width)
        self.age = nn.Dense(plan.age_width)
        if plan.identity_width:
            # Orthogonal, so that a pretrained trunk's distances survive until training moves them.
            self.identity = nn.Dense(plan.identity_width, kernel_init=nn.initializers.orthogonal())

    def __call__(
        self,
        inputs: jax.Array,
        rows: jax.Array | None = None,
        reversal: jax.Array | None = None,
    ) -> dict[str, jax.Array]:
        """Encode embeddings, or images from 0 to 1 at `input_size`.

        Args:
            rows: Marks the real rows of a training batch; None outside training.
            reversal: The strength with which the age gradient is reversed on its way to the trunk.
        """
        takes_images = self.architecture.takes_images
        pooled = self.trunk(normalise(inputs), rows) if takes_images else self.trunk(inputs)
        features = {
            "age": self.age(pooled if reversal is None else gradient_reversal(pooled, reversal))
        }
        if self.architecture.identity_width:
            features["identity"] = self.identity(pooled)
        return features

    def infer(self, inputs: jax.Array) -> dict[str, jax.Array]:
        """Encode embeddings, or uint8 crops, averaging each crop with its mirror image."""
        if not self.architecture.takes_images:
            return self(inputs)
        images = resize(inputs.astype(jnp.float32) / 255, self.architecture.input_size)
        both = self(jnp.concatenate([images, images[:, :, ::-1]]))
        return {name: z.reshape(2, -1, z.shape[-1]).mean(0) for name, z in both.items()}


class Head(nn.Module):
    """One fully connected layer on standardised features."""

    outputs: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        standard = Standardise(name="standardise")(features)
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name="dense")(standard)
