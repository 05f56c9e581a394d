"""Losses that pull rows of one identity together: multi-positive (Eq. 19-21), SupCon, SimCLR."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ordcon_jax.losses import checks
from ordcon_jax.losses.blocking import sum_over_pairs
from ordcon_jax.losses.collectives import average, gather, row_numbers
from ordcon_jax.losses.conventions import (
    IDENTITY_TEMPERATURE,
    AxisName,
    Features,
    Labels,
    Mask,
    Number,
    Scalar,
    Weights,
)
from ordcon_jax.losses.geometry import masked_logsumexp, unit
from ordcon_jax.losses.sharding import on_any_mesh


@on_any_mesh
def multi_positive_loss(
    features: Features,
    identities: Labels,
    *,
    temperature: Number = IDENTITY_TEMPERATURE,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
    block_size: int | None = None,
) -> Scalar:
    """Make each row closest to the other rows of its identity.

    With `s(i, j) = cos(z_i, z_j) / temperature`, and `j` over the other rows of `i`'s identity:

        loss = mean_i [logsumexp_{k != i} s(i, k) - mean_j s(i, j)]

    The mean is over the rows that have a positive, and 0 if none has.

    Args:
        features: `[N, d]`.
        identities: `[N]` integers; only their equality matters.

    Returns:
        A scalar, 0 or more.

    Example:
        >>> float(multi_positive_loss(jnp.eye(3), jnp.array([7, 7, 9])))  # log 2
        0.693...
    """
    checks.positive(temperature, "temperature")
    rows = checks.named_rows(checks.matrix(features, "features"), identities, where)
    return _multi_positive_loss(checks.weighted(rows, weights), temperature, axis_name, block_size)


def supcon_loss(
    features: Features,
    labels: Labels,
    *,
    temperature: Number = IDENTITY_TEMPERATURE,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
    block_size: int | None = None,
) -> Scalar:
    """SupCon (Khosla et al., 2020): `multi_positive_loss` with class labels as the identities.

    Returns:
        A scalar, 0 or more.
    """
    return multi_positive_loss(
        features,
        labels,
        temperature=temperature,
        weights=weights,
        where=where,
        axis_name=axis_name,
        block_size=block_size,
    )


@on_any_mesh
def simclr_loss(
    first_view: Features,
    second_view: Features,
    *,
    temperature: Number = IDENTITY_TEMPERATURE,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
    block_size: int | None = None,
) -> Scalar:
    """SimCLR's NT-Xent (Chen et al., 2020): a row's only positive is its other view.

    Returns:
        A scalar: the mean over both views' rows.
    """
    views = checks.two_views(first_view, second_view)
    samples = len(views[0])
    return multi_positive_loss(
        jnp.concatenate(views),
        jnp.tile(row_numbers(samples, axis_name), 2),
        temperature=temperature,
        weights=None
        if weights is None
        else jnp.tile(checks.vector(weights, samples, "weights"), 2),
        where=jnp.tile(checks.mask(where, samples), 2),
        axis_name=axis_name,
        block_size=block_size,
    )


class _Members(NamedTuple):
    number: jax.Array
    identity: jax.Array
    valid: jax.Array
    positives: jax.Array
    weights: jax.Array


@functools.partial(jax.jit, static_argnames=("axis_name", "block_size"))
def _multi_positive_loss(
    rows: checks.Rows, temperature: Number, axis_name: AxisName, block_size: int | None
) -> jax.Array:
    positives = _count_positives(rows, axis_name)
    numbers = row_numbers(len(positives), axis_name)
    members = _Members(numbers, rows.labels, rows.valid, positives, rows.weights)
    features = unit(rows.values) / jnp.sqrt(temperature).astype(rows.values.dtype)
    everyone = gather(members, axis_name)
    local = sum_over_pairs(_term, features, members, everyone, axis_name, block_size)
    return average(local, positives > 0, rows, axis_name)


def _count_positives(rows: checks.Rows, axis_name: AxisName) -> jax.Array:
    identities, valid = gather((rows.labels, rows.valid), axis_name)
    identities, valid = jax.lax.sort((identities, valid.astype(int)), num_keys=1)
    valid_before = jnp.pad(valid.cumsum(), (1, 0))
    start, stop = (jnp.searchsorted(identities, rows.labels, side) for side in ("left", "right"))
    return jnp.where(rows.valid, valid_before[stop] - valid_before[start] - 1, 0)


def _term(logits: jax.Array, anchors: _Members, partners: _Members) -> jax.Array:
    other = partners.valid[None, :] & (anchors.number[:, None] != partners.number[None, :])
    positive = other & (anchors.identity[:, None] == partners.identity[None, :])
    attraction = jnp.where(positive, logits, 0).sum(-1) / jnp.maximum(anchors.positives, 1)
    terms = jnp.where(anchors.positives > 0, masked_logsumexp(logits, other) - attraction, 0)
    return (terms * anchors.weights).sum()
