"""DINOv2 (Oquab et al., 2023): vision transformers that were pretrained without labels."""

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
from ordcon_jax.trunks.layers.transformer import Block, Linear, Norm, standardise
from ordcon_jax.trunks.pixels import bicubic_matrix, normalise

PATCH = 14
_GRID = 37  # patches along a side in pretraining
_TIGHT = 0.35  # the eyes' distance, as a share of the side, in photos that show the face alone

_PATCH_KERNEL = "embeddings.patch_embeddings.projection.weight"
_CLASS_TOKEN, _POSITIONS = "embeddings.cls_token", "embeddings.position_embeddings"

_LOOSE_FRAMING = {"eye_distance": 0.33, "eye_height": 0.38}
_TIGHT_FRAMING = {"eye_distance": 0.38, "eye_height": 0.3}

_SHARED = {
    "image_size": 140,
    "patch_dropout": 0.4,
    "batch_size": 32,
    "finetune_batch_size": 32,
    "pretrain_epochs": 10,
    "pretrain_step_limit": 1000,
    "learning_rate": 0.0015,
    "weight_decay": 0.02,
    "gradient_clip": 3.0,
    "proxy_rate": 13.0,
}
_ORDERED = {"objective": "ordcon-distribution"}
_ORDCON = {"temperature": 0.2}
_AGE = {
    "smoothing": 0.008,
    "smoothing_growth": 0.04,
    "smooth_logits": True,
    "l1_weight": 0.3,
    "crop_jitter": 0.08,
    "colour_jitter": 0.2,
    "grey_probability": 0.1,
    "tight_probability": 0.25,
}
_ACCURATE = {
    "image_size": 168,
    "patch_dropout": 0.45,
    "pretrain_epochs": 12,
    "pretrain_step_limit": 1200,
    "grey_probability": 0.25,
}
# At four times this rate the trunk forgets more than it learns.
_FINE_TUNING = {"frozen_layers": 5, "layer_decay": 0.8, "trunk_rate": 0.03}


class Layout(NamedTuple):
    width: int
    heads: int
    blocks: int = 12


class Tokens(nn.Module):
    """`[N, H, W, 3]` to `[N, 1 + patches, width]`. The class token comes first."""

    width: int
    dtype: Any

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        count, height, width, _ = images.shape
        down, across, small = height // PATCH, width // PATCH, nn.initializers.normal(0.02)
        patches = images.reshape(count, down, PATCH, across, PATCH, 3).swapaxes(2, 3)
        projection = Linear(name="patches")(3 * PATCH**2, self.width)
        x = projection(patches.reshape(-1, 3 * PATCH**2), self.dtype)
        # The grid keeps its size, so that one set of weights serves every image size.
        grid = self.param("positions", small, (_GRID**2 * self.width,)).reshape(_GRID, -1)
        rows = (bicubic_matrix(_GRID, down) @ grid).reshape(down, _GRID, self.width)
        positions = jnp.einsum("xw,ywc->yxc", bicubic_matrix(_GRID, across), rows)
        x = x.reshape(count, down * across, self.width) + positions.reshape(1, -1, self.width)
        first = self.param("class_token", small, (self.width,))
        return jnp.concatenate([jnp.broadcast_to(first, (count, 1, self.width)), x], 1)


class VisionTransformer(nn.Module):
    """Images from 0 to 1, to the class token and the mean patch, joined."""

    layout: Layout
    dtype: Any = jnp.float32
    patch_dropout: float = 0.0

    @nn.compact
    def __call__(self, images: jax.Array, training: Training | None = None) -> jax.Array:
        width, heads, blocks = self.layout
        x = Tokens(width, self.dtype, name="tokens")(normalise(images))
        if training and self.patch_dropout:
            x = _some_patches(x, training.keys, self.patch_dropout)
        tokens = x.shape[1]
        x = x.reshape(-1, width)
        for number in range(blocks):
            x = Block(heads, tokens, self.dtype, name=f"block{number}")(x)
        x, (scale, shift) = standardise(x).reshape(-1, tokens, width), Norm(name="norm")(width)
        pooled = x[:, 0], x[:, 1:].mean(1)
        return jnp.concatenate([part * scale[None] + shift[None] for part in pooled], -1)


def _some_patches(tokens: jax.Array, keys: jax.Array, dropped: float) -> jax.Array:
    """PatchDropout (Liu et al., 2023): the class token, and a random part of the others."""
    patches = tokens.shape[1] - 1
    kept = max(round(patches * (1 - dropped)), 1)
    places = jax.vmap(lambda key: 1 + jax.random.permutation(key, patches)[:kept])(keys)
    return jnp.take_along_axis(tokens, jnp.pad(places, ((0, 0), (1, 0)))[..., None], 1)


@dataclasses.dataclass(frozen=True, eq=False)
class DinoTrunk(Trunk):
    layout: Layout
    checkpoint: HubFile

    takes = "images"

    def build(self, plan: Architecture, axis_name: str | None, dtype: Any) -> nn.Module:
        return VisionTransformer(self.layout, dtype, plan.patch_dropout)

    @property
    def pretrained(self) -> dict[str, str]:
        return {"pretrained": "DINOv2's weights: Apache 2.0."}

    @property
    def gains_from_bfloat16(self) -> bool:
        return True

    def recipe(self, asked: Asked) -> Json:
        ordered = _ORDERED | (_AGE if asked.is_age else {}) if asked.task == "ordered" else {}
        tuning = _FINE_TUNING if asked.learns == "further" else {}
        longer = _ACCURATE if asked.may_take_longer and ordered and asked.is_age else {}
        ordered |= _ORDCON if ordered and asked.objective.startswith("ordcon") else {}
        return _SHARED | ordered | tuning | longer

    def cropping(self, asked: Asked) -> Json:
        """A model is shown hair and ears only if its training photos can teach it about them."""
        if asked.has_views:
            return {}
        eyes = _LOOSE_FRAMING if asked.closeness < _TIGHT else _TIGHT_FRAMING
        return {"crop_size": None, "fill": "grey"} | eyes

    def usable_side(self, side: int) -> int:
        return max(round(side / PATCH), 1) * PATCH

    def depth(self, layer: str) -> int:
        ends = {"tokens": 0, "norm": self.layout.blocks}
        return ends[layer] if layer in ends else 1 + int(layer.removeprefix("block"))

    def start(self, random: Variables, weights: str, sample: Sample) -> Variables:
        return random if weights == "random" else from_transformers(self.checkpoint.tensors())

    @property
    def made_from(self) -> str:
        return self.checkpoint.repository

    def for_pytorch(self, variables: Variables) -> PyTorchTrunk:
        config = {
            "model_type": "dinov2",
            "architectures": ["Dinov2Model"],
            "hidden_size": self.layout.width,
            "num_attention_heads": self.layout.heads,
            "num_hidden_layers": self.layout.blocks,
            "patch_size": PATCH,
            "image_size": PATCH * _GRID,
        }
        return PyTorchTrunk(to_transformers(variables), config, from_transformers)


def from_transformers(tensors: dict[str, np.ndarray]) -> Variables:
    """The variables in a checkpoint of `transformers`' `Dinov2Model`."""
    names = _transformers_names(sum(name.endswith("norm1.bias") for name in tensors))
    flat = {
        ours: np.concatenate([tensors[one] for one in theirs]).T for ours, theirs in names.items()
    }
    kernel, positions = tensors[_PATCH_KERNEL].transpose(2, 3, 1, 0), tensors[_POSITIONS][0]
    flat["tokens/patches/kernel"] = kernel.reshape(-1, kernel.shape[-1])
    flat["tokens/class_token"] = tensors[_CLASS_TOKEN][0, 0] + positions[0]
    flat["tokens/positions"] = positions[1:].ravel()
    return {"params": traverse_util.unflatten_dict(flat, sep="/")}


def to_transformers(variables: Variables) -> dict[str, np.ndarray]:
    """The class token has its position in it, and the unused mask token is zero."""
    flat = traverse_util.flatten_dict(variables["params"], sep="/")
    tensors: dict[str, np.ndarray] = {}
    for ours, theirs in _transformers_names(sum(n.endswith("norm1/bias") for n in flat)).items():
        tensors |= zip(theirs, np.split(flat[ours].T, len(theirs)), strict=True)
    first = flat["tokens/class_token"]
    zeros, kernel = np.zeros_like(first), flat["tokens/patches/kernel"].reshape(PATCH, PATCH, 3, -1)
    return tensors | {
        _PATCH_KERNEL: kernel.transpose(3, 2, 0, 1),
        _CLASS_TOKEN: first[None, None],
        _POSITIONS: np.append(zeros, flat["tokens/positions"]).reshape(1, -1, len(first)),
        "embeddings.mask_token": zeros[None],
    }


def _transformers_names(blocks: int) -> dict[str, list[str]]:
    """For each of our variables that is theirs, joined and transposed."""
    names = {"tokens/patches/bias": [_PATCH_KERNEL.replace("weight", "bias")]}
    norms, linears = {"norm": ["layernorm"]}, {}
    for number in range(blocks):
        ours, theirs = f"block{number}", f"encoder.layer.{number}"
        for half in "12":
            norms[f"{ours}/norm{half}"] = [f"{theirs}.norm{half}"]
            names[f"{ours}/scale{half}"] = [f"{theirs}.layer_scale{half}.lambda1"]
            linears[f"{ours}/mlp{half}"] = [f"{theirs}.mlp.fc{half}"]
        roles = "query", "key", "value"
        linears[f"{ours}/roles"] = [f"{theirs}.attention.attention.{role}" for role in roles]
        linears[f"{ours}/output"] = [f"{theirs}.attention.output.dense"]
    for ours, layers in (norms | linears).items():
        names[f"{ours}/{'scale' if ours in norms else 'kernel'}"] = [f"{n}.weight" for n in layers]
        names[f"{ours}/bias"] = [f"{name}.bias" for name in layers]
    return names


SMALL = DinoTrunk(
    "dinov2-small",
    Layout(384, 6),
    HubFile(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
)
BASE = DinoTrunk(
    "dinov2-base",
    Layout(768, 12),
    HubFile(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
)
