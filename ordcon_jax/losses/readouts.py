"""From scores over ordered groups to estimates of the label."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ordcon_jax.losses import checks
from ordcon_jax.losses.conventions import (
    Estimates,
    Features,
    LabelValues,
    Logits,
    Number,
    Proxies,
)
from ordcon_jax.losses.geometry import dot, unit


def proxy_logits(
    features: Features, proxies: Proxies, *, temperature: Number = 0.05
) -> Float[Array, "rows classes"]:
    """Cosines to the proxies, or to `mean_proxies`, as logits for the readouts below.

    Returns:
        `[N, A]`.
    """
    no_labels = np.zeros(np.shape(features)[:1], int)
    rows, proxies = checks.proxy_rows(features, no_labels, proxies, temperature, None)
    return dot(unit(rows.values), unit(proxies)) / temperature


def expected_label(logits: Logits, label_values: LabelValues) -> Estimates:
    """The mean of `label_values` under `softmax(logits)`, for `[N, A]` logits.

    Returns:
        `[N]` estimates.

    Example:
        >>> expected_label(jnp.zeros((1, 2)), jnp.array([10, 20])).tolist()
        [15.0]
    """
    return _climb(1 - _cumulative(logits)[:, :-1], label_values)


def median_label(
    logits: Logits, label_values: LabelValues, *, interpolate: bool = True
) -> Estimates:
    """The median of `softmax(logits)`, which has the least absolute error.

    Args:
        interpolate: Spread each group's mass up to half-way to its neighbours. Without that,
            every estimate is one of `label_values`, which suits grades.

    Returns:
        `[N]` estimates.

    Example:
        >>> logits = jnp.log(jnp.array([[0.2, 0.4, 0.4]]))
        >>> median_label(logits, jnp.array([1, 2, 6]), interpolate=False).tolist()
        [2.0]
    """
    cumulative = _cumulative(logits)
    if not interpolate:
        return _climb(cumulative[:, :-1] < 0.5, label_values)
    mass = jax.nn.softmax(checks.widen(logits))
    below = jnp.clip((0.5 - cumulative + mass) / jnp.maximum(mass, 1e-30), 0, 1)
    places = below.sum(-1, keepdims=True) - 0.5
    return _climb(jnp.clip(places - np.arange(mass.shape[1] - 1)[None, :], 0, 1), label_values)


def ranked_label(logits: Logits, label_values: LabelValues) -> Estimates:
    """For `ordinal_regression_loss`: each positive of `[N, A - 1]` logits takes one step up.

    Returns:
        `[N]` estimates.
    """
    return _climb(checks.matrix(logits, "logits") > 0, label_values)


def _cumulative(logits: Logits) -> jax.Array:
    return jax.nn.softmax(checks.matrix(logits, "logits")).cumsum(-1)


def _climb(shares: jax.Array, label_values: Any) -> jax.Array:
    """The lowest value, plus `[N, A - 1]` shares of the steps from each value to the next."""
    shares = checks.widen(shares)
    offsets = checks.label_values(label_values, shares.shape[1] + 1, shares.dtype)
    values = checks.numbers(label_values, len(offsets), "label_values").astype(shares.dtype)
    if checks.known(values) and not (np.diff(values) > 0).all():
        raise ValueError(
            f"{shares.dtype} cannot tell these label_values apart: subtract the first from them "
            "in NumPy, and add it to the estimates"
        )
    return values[0] + (shares * jnp.diff(offsets)[None, :]).sum(-1)
