"""Rank-N-Contrast in `N^2 log N` time.

With the batch sorted by label, the rows at least as far from an anchor as a given partner are a
run at the start plus a run at the end. Two cumulative log-sum-exps hold every such denominator.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ordcon_jax.losses import checks
from ordcon_jax.losses.blocking import sum_over_pairs
from ordcon_jax.losses.collectives import average, gather, row_numbers, total
from ordcon_jax.losses.conventions import AxisName, Features, Labels, Mask, Number, Scalar, Weights
from ordcon_jax.losses.geometry import centred, inverse_root, squared_distances
from ordcon_jax.losses.sharding import on_any_mesh
from ordcon_jax.losses.spacing import spaced_rows

_ABSENT = -1e30  # a logit that adds nothing; with -inf the gradients would be NaN


@on_any_mesh
def rank_n_contrast_loss(
    features: Features,
    labels: Labels,
    *,
    temperature: Number = 2.0,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
    block_size: int | None = None,
) -> Scalar:
    """Rank-N-Contrast (Zha et al., 2023): order feature distances as label distances are ordered.

    With `s(i, j) = -|z_i - z_j| / temperature`, and `k` over the rows other than `i` whose label
    is at least as far from `y_i` as `y_j` is:

        loss = mean_{i != j} [logsumexp_k s(i, k) - s(i, j)]

    Args:
        features: `[N, d]`.
        labels: `[N]` numbers, whole or not, or dates.

    Returns:
        A scalar, 0 or more.

    Example:
        >>> float(rank_n_contrast_loss(jnp.eye(3), jnp.array([0.0, 1.5, 4.0])))  # (log 2) / 2
        0.346...
    """
    checks.positive(temperature, "temperature")
    rows = spaced_rows(checks.matrix(features, "features"), labels, where, axis_name)
    return _rank_loss(checks.weighted(rows, weights), temperature, axis_name, block_size)


class _Ranked(NamedTuple):
    number: jax.Array
    label: jax.Array
    valid: jax.Array
    squared_length: jax.Array
    weights: jax.Array


@functools.partial(jax.jit, static_argnames=("axis_name", "block_size"))
def _rank_loss(
    rows: checks.Rows, temperature: Number, axis_name: AxisName, block_size: int | None
) -> jax.Array:
    features = centred(rows.values, rows.valid, axis_name) / temperature
    numbers = row_numbers(len(features), axis_name)
    anchors = _Ranked(numbers, rows.labels, rows.valid, jnp.square(features).sum(-1), rows.weights)
    everyone = gather(anchors, axis_name)
    order = jnp.argsort(everyone.label)
    partners = jax.tree.map(lambda column: column[order], everyone)
    local = sum_over_pairs(_term, features, anchors, partners, axis_name, block_size, order)
    others = total(rows.valid.sum(), axis_name) - 1
    return average(local, jnp.where(rows.valid, others, 0), rows, axis_name)


def _term(gram: jax.Array, anchors: _Ranked, partners: _Ranked) -> jax.Array:
    squared, coincide = squared_distances(gram, anchors.squared_length, partners.squared_length)
    other = anchors.valid[:, None] & partners.valid[None, :]
    other &= anchors.number[:, None] != partners.number[None, :]
    logits = jnp.where(other, -squared * inverse_root(squared, coincide), _ABSENT)

    offsets = partners.label[None, :] - anchors.label[:, None]  # ascending along each row
    low_stop = _count_below(offsets, -jnp.abs(offsets), "right")
    # Where the labels are equal the two runs would overlap.
    high_start = jnp.maximum(_count_below(offsets, jnp.abs(offsets), "left"), low_stop)

    def run(reverse: bool, ends: jax.Array) -> jax.Array:
        padding = ((0, 0), (0, 1) if reverse else (1, 0))
        sums = jax.lax.cumlogsumexp(logits, axis=1, reverse=reverse)
        padded = jnp.pad(sums, padding, constant_values=_ABSENT)
        return jnp.take_along_axis(padded, ends, axis=1, mode="promise_in_bounds")

    denominators = jnp.logaddexp(run(False, low_stop), run(True, high_start))
    return (jnp.where(other, denominators - logits, 0).sum(-1) * anchors.weights).sum()


def _count_below(ascending: jax.Array, values: jax.Array, side: str) -> jax.Array:
    return jax.vmap(functools.partial(jnp.searchsorted, side=side))(ascending, values)
