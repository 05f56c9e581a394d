"""The hard and soft proxy matching losses (Eq. 13-16)."""

import functools

import jax
import jax.numpy as jnp

from ordcon_jax.losses import checks
from ordcon_jax.losses.collectives import mean_over_rows
from ordcon_jax.losses.conventions import (
    TEMPERATURE,
    AxisName,
    Features,
    Labels,
    LabelValues,
    Mask,
    Number,
    Proxies,
    Scalar,
    Weights,
)
from ordcon_jax.losses.geometry import dot, inverse_lengths, masked_logsumexp, unit
from ordcon_jax.losses.sharding import on_any_mesh


@on_any_mesh
def proxy_loss(
    features: Features,
    labels: Labels,
    proxies: Proxies,
    *,
    temperature: Number = TEMPERATURE,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """Pull each feature to its proxy and push it from all others alike (Eq. 13).

    With `s(i, a) = cos(z_i, c[a]) / temperature`:

        loss = mean_i [logsumexp_{a != y_i} s(i, a) - s(i, y_i)]

    The arguments are those of `order_loss`.

    Returns:
        A scalar, which can be negative.

    Example:
        >>> float(proxy_loss(jnp.eye(2), jnp.array([0, 1]), jnp.eye(2), temperature=1.0))
        -1.0
    """
    rows, proxies = checks.proxy_rows(features, labels, proxies, temperature, where)
    rows = checks.weighted(rows, weights)
    return _matching_loss(rows, proxies, None, temperature, axis_name)


@on_any_mesh
def soft_proxy_loss(
    features: Features,
    labels: Labels,
    proxies: Proxies,
    *,
    label_values: LabelValues | None = None,
    temperature: Number = TEMPERATURE,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """`proxy_loss`, pushing harder from the proxies of distant labels (Eq. 14-16).

    Proxy `a` gets the weight `sigmoid(gap(i, a) / max_b gap(i, b))` in the denominator, where the
    gap is the distance between two labels' values.

    Args:
        label_values: `[A]` ascending values of the proxies, such as years. Default: 0, 1, 2, ...

    Returns:
        A scalar, which can be negative.
    """
    rows, proxies = checks.proxy_rows(features, labels, proxies, temperature, where)
    rows = checks.weighted(rows, weights)
    values = checks.label_values(label_values, len(proxies), proxies.dtype)
    return _matching_loss(rows, proxies, values, temperature, axis_name)


@functools.partial(jax.jit, static_argnames="axis_name")
def _matching_loss(
    rows: checks.Rows,
    proxies: jax.Array,
    values: jax.Array | None,
    temperature: Number,
    axis_name: AxisName,
) -> jax.Array:
    # Scaling the [N, A] products is cheaper than scaling the [N, d] features.
    logits = dot(rows.values, unit(proxies)) * inverse_lengths(rows.values) / temperature
    is_own = jax.nn.one_hot(rows.labels, len(proxies), dtype=bool)
    own = jnp.where(is_own, logits, 0).sum(-1)
    if values is not None:
        gaps = jnp.abs(values[rows.labels][:, None] - values[None, :])
        widest = gaps.max(-1, keepdims=True)
        logits += jax.nn.log_sigmoid(gaps / jnp.where(widest == 0, 1, widest))
    return mean_over_rows(masked_logsumexp(logits, ~is_own) - own, rows, axis_name)
