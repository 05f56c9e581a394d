"""From features to scores, and from scores to estimates of a label on its learned scale."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from ordcon_jax import losses
from ordcon_jax.losses.geometry import unit
from ordcon_jax.registry import Registry
from ordcon_jax.trunks.base import Variables
from ordcon_jax.trunks.layers.standardise import Standardise

# The linear head counts in tens from the middle label, which keeps its weights near 1.
LINEAR_UNIT = 10.0
_CURVES = 16


@dataclasses.dataclass(frozen=True)
class Head:
    """The layers after the features, and how their output is read.

    Attributes:
        name: By which a stored model finds it again.
        module: Given the number of label groups, a Flax module from `[N, d]` features to scores.
        read: From scores and the groups' `[A]` label values to `[N]` estimates.
        for_grades: Reads the same scores where each distinct label is a group, if that validates
            better.
        is_distribution: The scores are logits over the groups, whose spread sizes the interval.
        smooth: Stands in for it under the setting `smooth_logits`.
    """

    name: str
    module: Callable[[int], nn.Module]
    read: Callable[[Any, Any], jax.Array]
    for_grades: "Head | None" = None
    is_distribution: bool = False
    smooth: "Head | None" = None


@struct.dataclass
class Readout:
    """A head with its variables and its groups' label values."""

    head: Head = struct.field(pytree_node=False)
    variables: Variables
    label_values: Any

    @jax.jit
    def __call__(self, features: ArrayLike) -> tuple[jax.Array, jax.Array | None]:
        """The estimates, and any distribution's spreads below and above them."""
        with jax.default_matmul_precision("highest"):
            scores: Any = self.head.module(len(self.label_values)).apply(self.variables, features)
            estimates = self.head.read(scores, self.label_values)
        if not self.head.is_distribution:
            return estimates, None
        return estimates, _spreads(scores, self.label_values[None, :] - estimates[:, None])


def _spreads(logits: jax.Array, offsets: jax.Array) -> jax.Array:
    """`[2, N]`: each is the deviation that the distribution would have if both sides were alike."""
    sides = jnp.stack([jnp.minimum(offsets, 0), jnp.maximum(offsets, 0)])
    variances = 2 * (jax.nn.softmax(logits)[None] * jnp.square(sides)).sum(-1)
    # Without a floor, a sure but wrong answer would need a factor that ruins all the others.
    floor = (offsets[:, -1] - offsets[:, 0]) / (2 * offsets.shape[1])
    return jnp.sqrt(variances + jnp.square(floor)[None])


class ScoreLayer(nn.Module):
    """One fully connected layer on standardised features, or on their directions."""

    outputs: int
    by_direction: bool = False

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x = Standardise(name="standardise")(features)
        x = unit(x) if self.by_direction else x
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name="dense")(x)


class SmoothScores(nn.Module):
    """Scores as a sum of bell curves over the root of the group's number.

    Neighbouring groups then share their weights, so a rare one learns from those around it.
    """

    outputs: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        places = (_CURVES - 1) * np.sqrt(np.linspace(0, 1, self.outputs, dtype=np.float32))
        curves = np.exp(-np.square(places - np.arange(_CURVES, dtype=np.float32)[:, None]) / 2)
        return ScoreLayer(_CURVES, name="curves")(features) @ curves


def middle(label_values: Any) -> Any:
    return label_values[len(label_values) // 2]


def _one_score(_: int) -> ScoreLayer:
    return ScoreLayer(1)


def _one_score_a_step(classes: int) -> ScoreLayer:
    return ScoreLayer(classes - 1)


def _linear(scores: jax.Array, label_values: jax.Array) -> jax.Array:
    estimates = middle(label_values) + LINEAR_UNIT * scores[:, 0]
    return jnp.clip(estimates, label_values[0], label_values[len(label_values) - 1])


LINEAR = Head("linear", _one_score, _linear)
EXPECTATION = Head("expectation", ScoreLayer, losses.expected_label)
RANKS = Head("ranks", _one_score_a_step, losses.ranked_label)
PROTOTYPES = Head(
    "prototypes", functools.partial(ScoreLayer, by_direction=True), losses.expected_label
)
GRADE = Head(
    "grade",
    ScoreLayer,
    functools.partial(losses.median_label, interpolate=False),
    is_distribution=True,
)
SMOOTH = Head("smooth", SmoothScores, losses.median_label, is_distribution=True)
MEDIAN = Head("median", ScoreLayer, losses.median_label, GRADE, is_distribution=True, smooth=SMOOTH)

HEADS = Registry[Head](
    "head",
    {
        name: f"{__name__}:{name.upper()}"
        for name in ("linear", "expectation", "ranks", "prototypes", "grade", "median", "smooth")
    },
)
