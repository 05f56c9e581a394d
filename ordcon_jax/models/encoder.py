"""The network up to its features: a trunk, then parallel ordered and identity layers."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ordcon_jax.losses import gradient_reversal
from ordcon_jax.trunks.base import Architecture, Training, Trunk, Variables
from ordcon_jax.trunks.layers.adapter import Adapter
from ordcon_jax.trunks.pixels import resize

Features = dict[str, Any]  # "ordered" and perhaps "identity", each [N, d]

_SOWN = ("intermediates", "perturbations")


class Encoder(nn.Module):
    """A bundle holds its variables."""

    kind: Trunk
    architecture: Architecture
    axis_name: str | None = None
    dtype: Any = jnp.float32

    def setup(self) -> None:
        plan = self.architecture
        self.trunk = self.kind.build(plan, self.axis_name, self.dtype)
        if plan.frozen:
            self.adapter = Adapter(plan.adapter_width)
        self.ordered = nn.Dense(plan.ordered_width)
        if plan.identity_width:
            # Orthogonal, so that a pretrained trunk's distances survive until training moves them.
            self.identity = nn.Dense(plan.identity_width, kernel_init=nn.initializers.orthogonal())

    def __call__(
        self, inputs: jax.Array, training: Training | None = None, reversal: jax.Array | None = None
    ) -> Features:
        """Encode rows of `input_shape`.

        Args:
            reversal: The strength with which the ordered features' gradient is reversed on its way
                to the trunk.
        """
        return self._project(self.trunk(inputs, training), reversal)

    def infer(self, rows: jax.Array) -> Features:
        """Encode rows as an `Intake` gives them."""
        return self.from_pooled(self.pooled(rows))

    def from_pooled(self, pooled: jax.Array) -> Features:
        return self._project(pooled, None)

    def pooled(self, rows: jax.Array) -> jax.Array:
        """The trunk's own features of such rows."""
        plan = self.architecture
        if not plan.takes_pixels:
            return self.trunk(rows, None)
        images = resize(rows.astype(jnp.float32) / 255, *plan.input_shape[:2])
        if not plan.mirror:
            return self.trunk(images, None)
        both = self.trunk(jnp.concatenate([images, images[:, :, ::-1]]), None)
        return both.reshape(2, -1, both.shape[-1]).mean(0)

    def _project(self, pooled: jax.Array, reversal: jax.Array | None) -> Features:
        pooled = self.adapter(pooled) if self.architecture.frozen else pooled
        contested = pooled if reversal is None else gradient_reversal(pooled, reversal)
        features = {"ordered": self.ordered(contested)}
        if self.architecture.identity_width:
            features["identity"] = self.identity(pooled)
        return features

    @nn.nowrap
    def random_variables(self, key: jax.Array, dtype: str) -> Variables:
        """`dtype` is that of the rows."""
        plan = self.architecture
        row = jnp.zeros((1, *plan.input_shape), "float32" if plan.takes_pixels else dtype)
        alone = self.clone(axis_name=None)
        drawn = nn.meta.unbox(alone.init(key, row))
        variables = {kind: tree for kind, tree in drawn.items() if kind not in _SOWN}
        if self.kind.takes == "anything":  # if it cannot answer, say so before it is trained
            alone.apply(variables, row)
        return variables
