"""SFace (Zhong et al., 2021): a MobileNet that tells faces apart, from OpenCV's model zoo."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from age_datasets.hub import HubFile
from age_datasets.photos.cropping import ARCFACE
from age_datasets.results import Json
from ordcon_jax.trunks.base import (
    ARCFACE_CROPPING,
    Architecture,
    Asked,
    Sample,
    Training,
    Trunk,
    Variables,
)

# The width and stride of the blocks, which the makers number from 2.
_BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5)
_BLOCKS += ((1024, 2), (1024, 1))
_FIRST_WIDTH, _FEATURES = 32, 128
_LAYOUT = ("NHWC", "HWIO", "NHWC")
_EPSILON, _LAST_EPSILON = 1e-3, 2e-5

_FINE_TUNING = {
    "batch_size": 64,
    "pretrain_steps": 60,
    "learning_rate": 0.001,
    "trunk_rate": 0.01,  # six times this wipes out what it knows
    "finetune_steps": 0,
    "crop_jitter": 0.03,
    "colour_jitter": 0.2,
}


class HeldNorm(nn.Module):
    """BatchNorm that keeps its statistics: a few people's would replace those of millions."""

    epsilon: float

    @nn.compact
    def __call__(self, width: int) -> tuple[jax.Array, jax.Array]:
        """Its factor and shift."""
        mean = self.variable("constants", "mean", jnp.zeros, width).value
        variance = self.variable("constants", "var", jnp.ones, width).value
        scale = self.param("scale", nn.initializers.ones, (width,))
        factor = scale * jax.lax.rsqrt(variance + self.epsilon)
        return factor, self.param("bias", nn.initializers.zeros, (width,)) - mean * factor


class Unit(nn.Module):
    """Convolution, BatchNorm and PReLU, from and to minus the activations.

    ONNX Runtime is slow at a choice, or a PRelu. With that sign, one ReLU and one scale do.
    """

    width: int
    size: int
    stride: int = 1
    groups: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1] // self.groups, self.width)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        slope = self.param("slope", nn.initializers.constant(0.25), (self.width,))
        factor, shift, slope = (
            row[None, None, None] for row in (*HeldNorm(_EPSILON, name="norm")(self.width), slope)
        )
        x = _convolve(x, kernel * factor, self.stride, self.groups) + -shift
        return x + (slope - 1) * nn.relu(x)


def _convolve(x: jax.Array, kernel: jax.Array, stride: int, groups: int) -> jax.Array:
    if len(kernel) == 1:
        return x @ kernel[0, 0]
    if groups == 1:
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, _LAYOUT)

    def grouped(x: jax.Array, kernel: jax.Array) -> jax.Array:
        strides, padding = (stride, stride), ((1, 1), (1, 1))
        return jax.lax.conv_general_dilated(
            x, kernel, strides, padding, None, None, _LAYOUT, groups
        )

    def shifted(x: jax.Array, kernel: jax.Array) -> Any:
        """XLA's grouped convolution is slow on a CPU."""
        count, height, width, _ = x.shape
        x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        return sum(
            jax.lax.slice(
                x, (0, y, z, 0), (count, y + height, z + width, groups), (1, stride, stride, 1)
            )
            * kernel[y, z][None, None]
            for y, z in np.ndindex(3, 3)
        )

    return jax.lax.platform_dependent(x, kernel, cpu=shifted, default=grouped)


class Block(nn.Module):
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = Unit(x.shape[-1], 3, self.stride, x.shape[-1], name="depthwise")(x)
        return Unit(self.width, 1, name="pointwise")(x)


class Features(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        factor, shift = HeldNorm(_LAST_EPSILON, name="before")(x.shape[-1])
        x = x * factor[None, None, None] + shift[None, None, None]
        x = nn.Dense(_FEATURES, name="dense")(x.reshape(x.shape[0], -1))
        factor, shift = HeldNorm(_LAST_EPSILON, name="after")(_FEATURES)
        return x * factor[None] + shift[None]


class SFace(nn.Module):
    """`[N, 112, 112, 3]` images from 0 to 1, to `[N, 128]`."""

    @nn.compact
    def __call__(self, images: jax.Array, training: Training | None = None) -> jax.Array:
        x = Unit(_FIRST_WIDTH, 3, name="stem")((127.5 - 255 * images) / 128)
        for number, (width, stride) in enumerate(_BLOCKS):
            x = Block(width, stride, name=f"block{number}")(x)
        return Features(name="features")(-x)


@dataclasses.dataclass(frozen=True, eq=False)
class SFaceTrunk(Trunk):
    checkpoint: HubFile

    takes = "images"
    is_best_frozen = True
    loads_every_variable = True

    def build(self, plan: Architecture, axis_name: str | None, dtype: Any) -> nn.Module:
        return SFace()

    @property
    def pretrained(self) -> dict[str, str]:
        return {"pretrained": "SFace's weights, from OpenCV's model zoo: Apache 2.0."}

    @property
    def made_from(self) -> str:
        return self.checkpoint.repository

    def recipe(self, asked: Asked) -> Json:
        return _FINE_TUNING if asked.learns == "further" else {}

    def cropping(self, asked: Asked) -> Json:
        return ARCFACE_CROPPING

    def usable_side(self, side: int) -> int:
        return ARCFACE.size

    def depth(self, layer: str) -> int:
        ends = {"stem": 0, "features": len(_BLOCKS) + 1}
        return ends[layer] if layer in ends else 1 + int(layer.removeprefix("block"))

    def start(self, random: Variables, weights: str, sample: Sample) -> Variables:
        return random if weights == "random" else from_onnx(self.checkpoint.content())


def from_onnx(content: bytes) -> Variables:
    """The variables in the makers' file."""
    import onnx

    graph = onnx.load_from_string(content).graph
    tensors = {one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer}

    def restored(name: str) -> np.ndarray:
        """Each run of numbers along the last axis has its own scale and zero."""
        codes, scales, zeros = (
            tensors[f"{name}_{part}"] for part in ("quantized", "scales", "zero_point")
        )
        (step,) = (node for node in graph.node if node.input[:1] == [f"{name}_quantized"])
        runs = np.arange(codes.shape[-1]) // onnx.helper.get_node_attr_value(step, "block_size")
        values = (codes.astype(np.float32) - zeros[..., runs]) * scales[..., runs]
        return values.reshape(tensors.get(f"{name}_shape", values.shape))

    units = {"stem": "conv_1"}
    for number in range(len(_BLOCKS)):
        units[f"block{number}/depthwise"] = f"conv_{number + 2}_dw"
        units[f"block{number}/pointwise"] = f"conv_{number + 2}"
    dense = restored("pre_fc1_weight").reshape(_FEATURES, _BLOCKS[-1][0], -1)
    flat = {
        "params/features/dense/kernel": dense.T.reshape(-1, _FEATURES),
        "params/features/dense/bias": restored("pre_fc1_bias"),
    }
    norms = {"features/before": "bn1", "features/after": "fc1"}
    for ours, theirs in units.items():
        flat[f"params/{ours}/kernel"] = restored(f"{theirs}_conv2d_weight").transpose(2, 3, 1, 0)
        flat[f"params/{ours}/slope"] = tensors[f"{theirs}_relu_gamma"].ravel()
        norms[f"{ours}/norm"] = f"{theirs}_batchnorm"
    for ours, theirs in norms.items():
        flat[f"params/{ours}/scale"] = tensors[f"{theirs}_gamma"]
        flat[f"params/{ours}/bias"] = tensors[f"{theirs}_beta"]
        for name in ("mean", "var"):
            flat[f"constants/{ours}/{name}"] = tensors[f"{theirs}_moving_{name}"]
    return traverse_util.unflatten_dict(flat, sep="/")


SFACE = SFaceTrunk(
    "sface",
    HubFile(
        "opencv/face_recognition_sface",
        "main",
        "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
        "face_recognition_sface_2021dec_int8bq.onnx",
    ),
)
