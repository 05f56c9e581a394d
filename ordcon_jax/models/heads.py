"""From age features to years."""

from typing import Literal

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from ordcon_jax.losses.geometry import unit

ReadoutKind = Literal["linear", "expectation", "ranks", "prototypes"]


@struct.dataclass
class Readout:
    """Scores `(features - centre) @ kernel + bias`, which `kind` turns into an age.

    * linear: the one score is the age, kept within the range of `ages`.
    * expectation: the mean of `ages` under the scores' softmax.
    * ranks: each positive score moves the estimate up to the next of `ages`.
    * prototypes: as expectation, with the centred features scaled to unit length.
    """

    kind: ReadoutKind = struct.field(pytree_node=False)
    centre: ArrayLike
    kernel: ArrayLike
    bias: ArrayLike
    ages: ArrayLike

    @jax.jit
    def __call__(self, features: ArrayLike) -> jax.Array:
        ages = jnp.asarray(self.ages)
        x = jnp.subtract(features, self.centre)
        x = unit(x) if self.kind == "prototypes" else x
        scores = jnp.matmul(x, self.kernel, precision="highest") + self.bias
        if self.kind == "linear":
            return jnp.clip(scores[:, 0], ages[0], ages[-1])
        if self.kind == "ranks":
            return ages[0] + jnp.where(scores > 0, jnp.diff(ages)[None, :], 0).sum(-1)
        return (jax.nn.softmax(scores) * ages[None, :]).sum(-1)
