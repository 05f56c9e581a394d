"""The equations as written, one anchor at a time: for reading, testing and small batches.

These build `[N, N, d]` or `[N, N, N]` arrays, and take neither `where` nor `axis_name`.
"""

from typing import Literal

import jax
import jax.numpy as jnp

from ordcon_jax.losses import checks
from ordcon_jax.losses.conventions import (
    IDENTITY_TEMPERATURE,
    PROXY_WEIGHT,
    TEMPERATURE,
    Features,
    Labels,
    LabelValues,
    Number,
    Proxies,
    Scalar,
)
from ordcon_jax.losses.geometry import masked_logsumexp, unit
from ordcon_jax.losses.sharding import on_any_mesh
from ordcon_jax.losses.spacing import spaced_rows


def direction_vectors(a: jax.Array, b: jax.Array) -> jax.Array:
    """Eq. 1 for all pairs: `[N, M, d]` unit vectors along `a[i] - b[j]`, zero where they are equal.

    Returns:
        `[N, M, d]`.

    Example:
        >>> direction_vectors(jnp.array([[2.0, 0.0]]), jnp.array([[0.0, 0.0], [2.0, 0.0]])).tolist()
        [[[1.0, 0.0], [0.0, 0.0]]]
    """
    a, b = checks.matrix(a, "a"), checks.matrix(b, "b")
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"a is {a.shape[1]} wide and b {b.shape[1]}; they must match")
    return jax.vmap(lambda start: jax.vmap(lambda end: unit(start - end))(b))(a)


@on_any_mesh
def order_loss(
    features: Features,
    labels: Labels,
    proxies: Proxies,
    *,
    temperature: Number = TEMPERATURE,
    denominator: Literal["side", "batch"] = "side",
) -> Scalar:
    """Eq. 2-12."""
    (z, y, _, taint, _), c = checks.proxy_rows(features, labels, proxies, temperature, None)
    references = direction_vectors(c, c)

    def anchor_loss(label: jax.Array, directions: jax.Array) -> jax.Array:
        loss = jnp.zeros((), z.dtype)
        for side in (1, -1):
            partners, toward, away = _one_side(side, label, y, directions, references)
            rivals = partners | (denominator == "batch")
            log_q = toward / temperature - masked_logsumexp(away / temperature, rivals)
            loss -= _masked_mean(log_q, partners)
        return loss

    return (jax.vmap(anchor_loss)(y, direction_vectors(z, z)) * taint).mean()


@on_any_mesh
def geometric_order_loss(
    features: Features, labels: Labels, proxies: Proxies, *, temperature: Number = 1.0
) -> Scalar:
    """A two-way softmax between the forward and the backward reference, for each pair."""
    (z, y, _, taint, _), c = checks.proxy_rows(features, labels, proxies, temperature, None)
    references = direction_vectors(c, c)

    def pair_losses(label: jax.Array, directions: jax.Array) -> jax.Array:
        losses = jnp.zeros(len(z), z.dtype)
        for side in (1, -1):
            partners, toward, away = _one_side(side, label, y, directions, references)
            log_q = jax.nn.log_softmax(jnp.stack([toward, away]) / temperature, axis=0)[0]
            losses -= jnp.where(partners, log_q, 0)
        return losses

    losses = jax.vmap(pair_losses)(y, direction_vectors(z, z))
    return _masked_mean(losses, y[:, None] != y[None, :]) * taint.max()


@on_any_mesh
def proxy_loss(
    features: Features, labels: Labels, proxies: Proxies, *, temperature: Number = TEMPERATURE
) -> Scalar:
    """Eq. 13 and 16."""
    rows, c = checks.proxy_rows(features, labels, proxies, temperature, None)
    return _weighted_proxy_loss(rows, c, jnp.ones((len(c), len(c)), c.dtype), temperature)


@on_any_mesh
def soft_proxy_loss(
    features: Features,
    labels: Labels,
    proxies: Proxies,
    *,
    label_values: LabelValues | None = None,
    temperature: Number = TEMPERATURE,
) -> Scalar:
    """Eq. 14-16."""
    rows, c = checks.proxy_rows(features, labels, proxies, temperature, None)
    values = checks.label_values(label_values, len(c), c.dtype)
    gaps = jnp.abs(values[:, None] - values[None, :])
    weights = 1 / (1 + jnp.exp(-gaps / gaps.max(-1, keepdims=True)))
    return _weighted_proxy_loss(rows, c, weights, temperature)


@on_any_mesh
def ordcon_loss(
    features: Features,
    labels: Labels,
    proxies: Proxies,
    *,
    label_values: LabelValues | None = None,
    proxy_weight: Number = PROXY_WEIGHT,
    temperature: Number = TEMPERATURE,
) -> Scalar:
    """Eq. 17."""
    order = order_loss(features, labels, proxies, temperature=temperature)
    return order + proxy_weight * soft_proxy_loss(
        features, labels, proxies, label_values=label_values, temperature=temperature
    )


@on_any_mesh
def multi_positive_loss(
    features: Features, identities: Labels, *, temperature: Number = IDENTITY_TEMPERATURE
) -> Scalar:
    """Eq. 19-21."""
    z, y, *_ = checks.named_rows(checks.matrix(features, "features"), identities, None)
    others = ~jnp.eye(len(z), dtype=bool)
    positives = others & (y[:, None] == y[None, :])
    logits = jnp.matmul(unit(z), unit(z).T, precision="highest") / temperature
    log_q = logits - masked_logsumexp(logits, others)[:, None]
    return -_masked_mean(jax.vmap(_masked_mean)(log_q, positives), positives.any(-1))


@on_any_mesh
def rank_n_contrast_loss(
    features: Features, labels: Labels, *, temperature: Number = 2.0
) -> Scalar:
    """For each pair, a softmax over the rows whose label is at least as far away."""
    z, y, _, taint, _ = spaced_rows(checks.matrix(features, "features"), labels, None, None)
    others = ~jnp.eye(len(z), dtype=bool)

    def log_q(feature: jax.Array, label: jax.Array, other: jax.Array) -> jax.Array:
        differences = feature[None, :] - z
        logits = -(differences * unit(differences)).sum(-1) / temperature
        gaps = jnp.abs(label - y)
        rivals = other[None, :] & (gaps[None, :] >= gaps[:, None])
        return logits - masked_logsumexp(logits[None, :], rivals)

    return -_masked_mean(jax.vmap(log_q)(z, y, others), others) * taint.max()


def _one_side(
    side: int, label: jax.Array, labels: jax.Array, directions: jax.Array, references: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """An anchor's partners on one side, and their cosines to the two reference directions."""
    behind = label - side
    exists = (behind >= 0) & (behind < len(references))
    backward = jnp.where(exists, references[label, behind], -references[label, label + side])
    partners = labels > label if side > 0 else labels < label
    toward = (references[label, labels] * directions).sum(-1)
    return partners, toward, (backward[None, :] * directions).sum(-1)


@on_any_mesh
def _weighted_proxy_loss(
    rows: checks.Rows, proxies: jax.Array, weights: jax.Array, temperature: Number
) -> jax.Array:
    def log_match(feature: jax.Array, label: jax.Array) -> jax.Array:
        logits = (unit(feature)[None, :] * unit(proxies)).sum(-1) / temperature
        others = jnp.arange(len(proxies)) != label
        return logits[label] - masked_logsumexp(logits + jnp.log(weights[label]), others)

    return -(jax.vmap(log_match)(rows.values, rows.labels) * rows.taint).mean()


def _masked_mean(values: jax.Array, keep: jax.Array) -> jax.Array:
    return jnp.where(keep, values, 0).sum() / jnp.maximum(keep.sum(), 1)
