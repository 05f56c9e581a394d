"""A small MLP for tables."""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from age_datasets.results import Json
from ordcon_jax.trunks.base import Architecture, Asked, Sample, Training, Trunk, Variables

_WIDTH = 256
_MOST_RAMPS, _MOST_INPUTS = 16, 2048
_NARROWEST_RAMP = 1e-6


class Mlp(nn.Module):
    """Two hidden layers on the columns and on their piecewise-linear encodings.

    Each column also enters as ramps between its quantiles (Gorishniy et al., 2022), so that a step
    or a bend is as easy to learn as it is for a tree. A gate on each column lets noise fade.
    """

    width: int

    @nn.compact
    def __call__(self, columns: jax.Array, training: Training | None = None) -> jax.Array:
        count = columns.shape[1]
        shape = (1, count, min(_MOST_RAMPS, _MOST_INPUTS // count))
        x = columns[..., None]
        if shape[-1] > 1:
            starts = self.variable("constants", "starts", jnp.zeros, shape).value
            slopes = self.variable("constants", "slopes", jnp.zeros, shape).value
            x = jnp.concatenate([x, jnp.clip((x - starts) * slopes, 0, 1) - 0.5], -1)
        gates = self.param("gates", nn.initializers.ones, (count,))
        x = (x * gates[None, :, None] ** 3).reshape(
            -1, math.prod(x.shape[1:])
        )  # cubed to move fast
        for layer in ("first", "second"):
            x = nn.relu(nn.Dense(self.width, name=layer)(x))
        return x


def table_recipe(rows: int) -> Json:
    """More steps than a table of this size needs: validation ends training, and picks the model."""
    return {
        "batch_size": 128 if rows < 20_000 else 256,
        "pretrain_steps": 500 if rows < 1000 else 1500 if rows < 20_000 else 8000,
        "validations": 30,
        "patience": 10,
        "averaging": 0.98,
        "smoothing": 0.03 if rows < 1000 else 0.015,
    }


@dataclasses.dataclass(frozen=True, eq=False)
class MlpTrunk(Trunk):
    takes = "vectors"
    scales_columns = True

    def build(self, plan: Architecture, axis_name: str | None, dtype: Any) -> nn.Module:
        return Mlp(plan.adapter_width or _WIDTH)

    def recipe(self, asked: Asked) -> Json:
        tuned = {
            "ordcon_weight": 0.1,
            "feature_width": 64,
            "learning_rate": 0.003,
            "weight_decay": 0.5,
        }
        objective = {"objective": "ordcon-distribution"} if asked.task == "ordered" else {}
        return table_recipe(asked.rows) | tuned | objective

    def depth(self, layer: str) -> int:
        return int(layer == "second")

    def start(self, random: Variables, weights: str, sample: Sample) -> Variables:
        if "constants" not in random:
            return random
        ramps = random["constants"]["starts"].shape[-1]
        edges = np.quantile(sample(), np.linspace(0, 1, ramps + 1), axis=0).T[None]
        widths = np.diff(edges)
        slopes = np.where(widths > _NARROWEST_RAMP, 1 / np.maximum(widths, _NARROWEST_RAMP), 0)
        constants = {"starts": np.float32(edges[..., :-1]), "slopes": np.float32(slopes)}
        return random | {"constants": constants}


MLP = MlpTrunk("mlp")
