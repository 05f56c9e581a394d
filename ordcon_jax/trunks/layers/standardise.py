"""A fixed shift and one overall scale, which are set from training data."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


class Standardise(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        centre = self.variable("constants", "centre", jnp.zeros, (1, x.shape[-1]))
        scale = self.variable("constants", "scale", jnp.ones, ())
        return (x - centre.value) / scale.value


def standardisation(features: np.ndarray, length: float = 1.0) -> dict[str, np.ndarray]:
    """The constants with which `Standardise` gives centred features this typical length."""
    centre = features.mean(0, keepdims=True)
    spread = np.sqrt(np.square(features - centre).sum(-1).mean())
    return {"centre": centre, "scale": np.array((spread or 1) / length, np.float32)}
