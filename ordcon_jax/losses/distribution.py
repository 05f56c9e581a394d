"""A predicted distribution over ordered groups, against a smoothed label."""

import jax
import jax.numpy as jnp
import numpy as np

from ordcon_jax.losses import checks
from ordcon_jax.losses.collectives import mean_over_rows
from ordcon_jax.losses.conventions import (
    AxisName,
    Labels,
    LabelValues,
    Logits,
    Mask,
    Number,
    Scalar,
    Weights,
)
from ordcon_jax.losses.sharding import on_any_mesh


@on_any_mesh
def label_distribution_loss(
    logits: Logits,
    targets: Labels,
    *,
    label_values: LabelValues | None = None,
    sigma: Number | Weights = 0.7,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """Cross-entropy against a Gaussian around each target, for `median_label` to read.

    A target's place `u` among the groups is interpolated from `label_values`. Group `a` gets the
    mass of `Normal(u, sigma)` from `a - 1/2` to `a + 1/2`, and the end groups get the tails. Widths
    count in groups, so dense and sparse stretches of the label are smoothed alike.

    Args:
        logits: `[N, A]`.
        targets: `[N]` numbers in the unit of `label_values`.
        label_values: `[A]` ascending values of the groups. Default: 0, 1, 2, ...
        sigma: One width, or `[N]` of them.

    Returns:
        A scalar in nats.

    Example:
        >>> float(label_distribution_loss(jnp.zeros((1, 2)), jnp.array([0.3])))  # log 2
        0.693...
    """
    logits = checks.matrix(logits, "logits")
    count, classes = logits.shape
    if np.ndim(sigma):
        sigma = checks.numbers(sigma, count, "sigma")[:, None]
    checks.positive(sigma.min() if np.ndim(sigma) else sigma, "sigma")  # type: ignore[union-attr]
    values = checks.label_values(label_values, classes, logits.dtype)
    first = 0 if label_values is None else checks.numbers(label_values, classes, "label_values")[0]
    targets = checks.numbers(targets, count, "targets")
    wide = targets.astype(np.float64) if checks.known(targets) else checks.widen(targets)
    offsets = wide - (float(first) if checks.known(first) else first)
    rows = checks.weighted(checks.valued_rows(logits, offsets, where), weights)

    passed = (rows.labels[:, None] - values[None, :-1]) / jnp.diff(values)[None, :]
    places = jnp.clip(passed, 0, 1).sum(-1, keepdims=True)
    below = jax.scipy.special.ndtr((jnp.arange(classes - 1)[None, :] + 0.5 - places) / sigma)
    mass = jnp.diff(below, prepend=0, append=1)
    return mean_over_rows(-(mass * jax.nn.log_softmax(rows.values)).sum(-1), rows, axis_name)
