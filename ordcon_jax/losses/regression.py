"""Baselines that score each row's prediction on its own."""

from typing import Any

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
def l1_loss(
    predictions: Labels,
    targets: Labels,
    *,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """The mean absolute error of `[N]` predictions (Eq. 18).

    Returns:
        A scalar in the targets' unit.

    Example:
        >>> float(l1_loss(jnp.array([20.0, 31.0]), jnp.array([22, 30])))
        1.5
    """
    if len(shape := np.shape(predictions)) != 1:
        raise ValueError(f"predictions must have shape (N,), not {shape}")
    predictions, finer_predictions = _rounded(checks.numbers(predictions, shape[0], "predictions"))
    targets, finer_targets = _rounded(checks.numbers(targets, shape[0], "targets"))
    rows = checks.valued_rows(checks.matrix(predictions[:, None], "predictions"), targets, where)
    errors = rows.values[:, 0] - rows.labels + (finer_predictions - finer_targets)
    return mean_over_rows(jnp.abs(errors), checks.weighted(rows, weights), axis_name)


@on_any_mesh
def cross_entropy_loss(
    logits: Logits,
    labels: Labels,
    *,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """Softmax cross-entropy of `[N, A]` logits against `[N]` indices.

    Returns:
        A scalar in nats.
    """
    rows = _class_rows(logits, labels, weights, where)
    return mean_over_rows(_cross_entropy(rows), rows, axis_name)


@on_any_mesh
def mean_variance_loss(
    logits: Logits,
    labels: Labels,
    *,
    label_values: LabelValues | None = None,
    mean_weight: Number = 0.2,
    variance_weight: Number = 0.05,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """The mean-variance loss (Pan et al., 2018), for `[N, A]` logits and `[N]` indices.

    With the mean and variance of `label_values` under `softmax(logits)`:

        cross-entropy + mean_weight * (mean - value)^2 / 2 + variance_weight * variance

    Returns:
        A scalar, 0 or more.
    """
    rows = _class_rows(logits, labels, weights, where)
    errors = _errors(rows, label_values)
    probabilities = jax.nn.softmax(rows.values)
    bias = (probabilities * errors).sum(-1)
    variance = (probabilities * jnp.square(errors - bias[:, None])).sum(-1)
    losses = _cross_entropy(rows) + mean_weight * jnp.square(bias) / 2 + variance_weight * variance
    return mean_over_rows(losses, rows, axis_name)


@on_any_mesh
def dldl_loss(
    logits: Logits,
    labels: Labels,
    *,
    label_values: LabelValues | None = None,
    sigma: Number = 2.0,
    l1_weight: Number = 1.0,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """DLDL-v2 (Gao et al., 2018), for `[N, A]` logits and `[N]` indices.

    With `q` a Gaussian of width `sigma` around the true value, and `p = softmax(logits)`:

        KL(q || p) + l1_weight * |mean of label_values under p - value|

    Returns:
        A scalar, 0 or more.
    """
    checks.positive(sigma, "sigma")
    rows = _class_rows(logits, labels, weights, where)
    errors = _errors(rows, label_values)
    log_target = jax.nn.log_softmax(-jnp.square(errors / sigma) / 2)
    log_predicted = jax.nn.log_softmax(rows.values)
    divergence = (jnp.exp(log_target) * (log_target - log_predicted)).sum(-1)
    bias = (jnp.exp(log_predicted) * errors).sum(-1)
    return mean_over_rows(divergence + l1_weight * jnp.abs(bias), rows, axis_name)


@on_any_mesh
def ordinal_regression_loss(
    logits: Logits,
    labels: Labels,
    *,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """OR-CNN (Niu et al., 2016), with equal task weights, for `[N, A - 1]` logits.

    Logit `a` answers whether the label's index is above `a`. The binary cross-entropies are summed.

    Returns:
        A scalar in nats.
    """
    logits = checks.matrix(logits, "logits")
    rows = checks.indexed_rows(logits, labels, logits.shape[1] + 1, where)
    above = rows.labels[:, None] > jnp.arange(logits.shape[1])[None, :]
    losses = jax.nn.softplus(jnp.where(above, -rows.values, rows.values)).sum(-1)
    return mean_over_rows(losses, checks.weighted(rows, weights), axis_name)


def _class_rows(
    logits: Logits, labels: Labels, weights: Weights | None, where: Mask | None
) -> checks.Rows:
    logits = checks.matrix(logits, "logits")
    return checks.weighted(checks.indexed_rows(logits, labels, logits.shape[1], where), weights)


def _cross_entropy(rows: checks.Rows) -> jax.Array:
    is_own = jax.nn.one_hot(rows.labels, rows.values.shape[1], dtype=bool)
    return -jnp.where(is_own, jax.nn.log_softmax(rows.values), 0).sum(-1)


def _errors(rows: checks.Rows, label_values: LabelValues | None) -> jax.Array:
    """`[N, A]`: each class's value minus the row's true value."""
    values = checks.label_values(label_values, rows.values.shape[1], rows.values.dtype)
    return values[None, :] - values[rows.labels][:, None]


def _rounded(numbers: Any) -> tuple[Any, Any]:
    """As floats for the device, and what the rounding took from them where that is known."""
    if not checks.known(numbers):
        return checks.widen(numbers), 0
    exact = numbers.astype(np.float64)
    rounded = exact.astype(jax.dtypes.canonicalize_dtype(np.result_type(numbers, np.float32)))
    finite = np.isfinite(rounded)
    remainder = np.subtract(exact, rounded, out=np.zeros_like(exact), where=finite)
    return rounded, remainder.astype(rounded.dtype)
