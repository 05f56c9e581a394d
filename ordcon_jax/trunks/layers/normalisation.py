"""Batch normalisation over the real rows of all devices."""

import flax.linen as nn
import jax
import jax.numpy as jnp

EPSILON = 1e-5
_MOMENTUM = 0.9


class BatchNorm(nn.Module):
    """Flax's own averages the devices' means, which is wrong when some hold more padding."""

    axis_name: str | None = None
    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, real: jax.Array | None) -> jax.Array:
        """`real` marks the real rows of a training batch; None uses the running statistics."""
        channels = (x.shape[-1],)
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), channels)
        bias = self.param("bias", nn.initializers.zeros, channels)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_variance = self.variable("batch_stats", "var", jnp.ones, channels)

        wide = x.astype(scale.dtype)
        mean, variance = running_mean.value, running_variance.value
        if real is not None:
            mean, variance = self._moments(wide, real)
            running_mean.value += (1 - _MOMENTUM) * (mean - running_mean.value)
            running_variance.value += (1 - _MOMENTUM) * (variance - running_variance.value)
        factor = scale * jax.lax.rsqrt(variance + EPSILON)
        shift = bias - mean * factor
        return (wide * factor[None, None, None] + shift[None, None, None]).astype(x.dtype)

    def _moments(self, x: jax.Array, real: jax.Array) -> tuple[jax.Array, jax.Array]:
        weights = real.astype(x.dtype)[:, None]
        sums = [(power.sum((1, 2)) * weights).sum(0) for power in (x, jnp.square(x))]
        totals = (*sums, weights.sum() * x.shape[1] * x.shape[2])
        first, second, count = jax.lax.psum(totals, self.axis_name) if self.axis_name else totals
        mean = first / count
        return mean, jnp.maximum(second / count - jnp.square(mean), 0)
