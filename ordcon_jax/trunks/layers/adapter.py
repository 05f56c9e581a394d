"""The layers that learn from a frozen network's features."""

import flax.linen as nn
import jax

from ordcon_jax.trunks.base import Training
from ordcon_jax.trunks.layers.standardise import Standardise


class Adapter(nn.Module):
    """It starts as the identity, and is linear without a hidden width."""

    hidden_width: int

    @nn.compact
    def __call__(self, embeddings: jax.Array, training: Training | None = None) -> jax.Array:
        x = Standardise(name="standardise")(embeddings)
        width, zeros = x.shape[-1], nn.initializers.zeros
        y = x + nn.Dense(width, kernel_init=zeros, name="linear")(x)
        if self.hidden_width:
            hidden = nn.relu(nn.Dense(self.hidden_width, name="hidden")(x))
            y += nn.Dense(width, kernel_init=zeros, name="output")(hidden)
        return y
