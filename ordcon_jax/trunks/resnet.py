"""ResNets, laid out as in timm so that its weights load."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from age_datasets.hub import HubFile
from age_datasets.results import Json
from ordcon_jax.trunks.base import (
    Architecture,
    Asked,
    PyTorchTrunk,
    Sample,
    Training,
    Trunk,
    Variables,
)
from ordcon_jax.trunks.layers.convolution import convolve
from ordcon_jax.trunks.layers.normalisation import BatchNorm
from ordcon_jax.trunks.layers.pooling import max_pool
from ordcon_jax.trunks.pixels import IMAGENET_MEAN, IMAGENET_STD, normalise

_TIMM_INPUT = {"mean": IMAGENET_MEAN.ravel().tolist(), "std": IMAGENET_STD.ravel().tolist()}
_WIDE = 64
_IDENTITY = {"grey_probability": 0.0, "validations": 4}
_WITH_VIEWS = {"batch_size": 12, "photos_per_person": 2, "pretrain_steps": 120}  # a dozen a face


class Layout(NamedTuple):
    width: int
    depths: tuple[int, ...]
    bottleneck: bool


class Layer(NamedTuple):
    outputs: int
    size: int
    stride: int


class BlockPlan(NamedTuple):
    name: str
    layers: tuple[Layer, ...]
    shortcut: Layer | None


def block_plans(layout: Layout) -> list[BlockPlan]:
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
            plans.append(BlockPlan(f"stage{stage}_{block}", layers, shortcut))
            channels = outputs
    return plans


class ConvNorm(nn.Module):
    layer: Layer
    axis_name: str | None
    dtype: Any
    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, real: jax.Array | None) -> jax.Array:
        outputs, size, stride = self.layer
        kernel = self.param(
            "kernel", nn.initializers.he_normal(), (size, size, x.shape[-1], outputs)
        )
        x = convolve(x, kernel.astype(x.dtype), stride, self.dtype)
        return BatchNorm(self.axis_name, self.initial_scale, name="norm")(x, real)


class Block(nn.Module):
    plan: BlockPlan
    axis_name: str | None
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array, real: jax.Array | None) -> jax.Array:
        *inner, last = self.plan.layers
        y = x
        for number, layer in enumerate(inner, start=1):
            y = nn.relu(ConvNorm(layer, self.axis_name, self.dtype, name=f"conv{number}")(y, real))
        # A zero scale starts the block as its shortcut, which steadies large batches.
        y = ConvNorm(last, self.axis_name, self.dtype, 0.0, name=f"conv{len(inner) + 1}")(y, real)
        if self.plan.shortcut:
            x = ConvNorm(self.plan.shortcut, self.axis_name, self.dtype, name="shortcut")(x, real)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Images from 0 to 1, to pooled features."""

    layout: Layout
    axis_name: str | None = None
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, training: Training | None = None) -> jax.Array:
        real = training.real if training else None
        stem = ConvNorm(Layer(self.layout.width, 7, 2), self.axis_name, self.dtype, name="stem")
        # On a CPU, all but a matmul is slower in bfloat16.
        carried = images.dtype if jax.default_backend() == "cpu" else self.dtype
        # ReLU and max commute, and there are a quarter of the pixels after the pool.
        x = nn.relu(max_pool(stem(normalise(images).astype(carried), real)))
        for plan in block_plans(self.layout):
            x = Block(plan, self.axis_name, self.dtype, name=plan.name)(x, real)
        return x.astype(images.dtype).mean((1, 2))


@dataclasses.dataclass(frozen=True, eq=False)
class ResNetTrunk(Trunk):
    layout: Layout
    imagenet: HubFile | None = None
    ordcon_recipe: Json = dataclasses.field(default_factory=dict)
    recipe_for_all: Json = dataclasses.field(default_factory=dict)
    views_recipe: Json = dataclasses.field(default_factory=lambda: _WITH_VIEWS)

    takes = "images"

    def build(self, plan: Architecture, axis_name: str | None, dtype: Any) -> nn.Module:
        return ResNet(self.layout, axis_name, dtype)

    @property
    def gains_from_bfloat16(self) -> bool:
        return self.layout.width >= _WIDE

    @property
    def pretrained(self) -> dict[str, str]:
        terms = "timm's weights: Apache 2.0, trained on ImageNet, which is for research only."
        return {"imagenet": terms} if self.imagenet else {}

    def recipe(self, asked: Asked) -> Json:
        if asked.task == "identity":
            return self.recipe_for_all | _IDENTITY | (self.views_recipe if asked.has_views else {})
        return self.recipe_for_all | (self.ordcon_recipe if asked.objective == "ordcon" else {})

    def depth(self, layer: str) -> int:
        return (
            1 + [plan.name for plan in block_plans(self.layout)].index(layer)
            if layer != "stem"
            else 0
        )

    def start(self, random: Variables, weights: str, sample: Sample) -> Variables:
        if not self.imagenet or weights == "random":
            return random
        return self._from_timm(self.imagenet.tensors())

    @property
    def made_from(self) -> str | None:
        return self.imagenet.repository if self.imagenet else None

    def for_pytorch(self, variables: Variables) -> PyTorchTrunk:
        if not self.imagenet:
            return super().for_pytorch(variables)
        flat, tensors = traverse_util.flatten_dict(variables, sep="/"), {}
        for ours, theirs in _timm_names(self.layout).items():
            tensors[theirs] = flat[ours].transpose(3, 2, 0, 1) if "kernel" in ours else flat[ours]
            if theirs.endswith("running_var"):
                tensors[theirs.replace("running_var", "num_batches_tracked")] = np.array(0)
        config = {"architecture": self.name, "num_classes": 0, "pretrained_cfg": _TIMM_INPUT}
        return PyTorchTrunk(tensors, config, self._from_timm)

    def _from_timm(self, tensors: dict[str, np.ndarray]) -> Variables:
        flat = {
            ours: tensors[theirs].transpose(2, 3, 1, 0) if "kernel" in ours else tensors[theirs]
            for ours, theirs in _timm_names(self.layout).items()
        }
        return traverse_util.unflatten_dict(flat, sep="/")


def _timm_names(layout: Layout) -> dict[str, str]:
    """For each of our variables."""
    sources, names = {"stem": ("conv1", "bn1")}, {}
    for plan in block_plans(layout):
        block = plan.name.replace("stage", "layer").replace("_", ".")
        for n in range(1, len(plan.layers) + 1):
            sources[f"{plan.name}/conv{n}"] = (f"{block}.conv{n}", f"{block}.bn{n}")
        if plan.shortcut:
            sources[f"{plan.name}/shortcut"] = f"{block}.downsample.0", f"{block}.downsample.1"
    for ours, (conv, norm) in sources.items():
        names[f"params/{ours}/kernel"] = f"{conv}.weight"
        names[f"params/{ours}/norm/scale"] = f"{norm}.weight"
        names[f"params/{ours}/norm/bias"] = f"{norm}.bias"
        names[f"batch_stats/{ours}/norm/mean"] = f"{norm}.running_mean"
        names[f"batch_stats/{ours}/norm/var"] = f"{norm}.running_var"
    return names


TINY = ResNetTrunk(
    "tiny",
    Layout(16, (1, 1, 1), bottleneck=False),
    recipe_for_all={"image_size": 64, "pretrain_steps": 1500, "learning_rate": 0.004},
    views_recipe={
        "batch_size": 24,
        "photos_per_person": 2,
        "view_groups": "one",
        "learning_rate": 0.006,
    },
)
RESNET_18 = ResNetTrunk(
    "resnet18",
    Layout(64, (2, 2, 2, 2), bottleneck=False),
    HubFile(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    ordcon_recipe={"temperature": 0.15},
)
RESNET_50 = ResNetTrunk(
    "resnet50",
    Layout(64, (3, 4, 6, 3), bottleneck=True),
    HubFile(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    ordcon_recipe={"temperature": 0.15},
)
