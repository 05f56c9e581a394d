"""Rank-N-Contrast in `N^2 log N` time.

With the batch sorted by label, the rows at least as far from an anchor as a given partner are a
run at the start plus a run at the end. Two cumulative log-sum-exps hold every such denominator.
Where the distinct labels are few, the partners of each are pooled first.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ordcon_jax.losses import checks
from ordcon_jax.losses.blocking import PairTerm, sum_over_pairs
from ordcon_jax.losses.collectives import average, gather, row_numbers, total
from ordcon_jax.losses.conventions import AxisName, Features, Labels, Mask, Number, Scalar, Weights
from ordcon_jax.losses.geometry import centred, dot, inverse_root, squared_distances
from ordcon_jax.losses.sharding import on_any_mesh
from ordcon_jax.losses.spacing import spaced_rows

_ABSENT = -1e30  # a logit that adds nothing; with -inf the gradients would be NaN
_MOST_POOLS = 128
_FEWEST_ROWS_TO_POOL = 513  # a smaller batch would gain less than compiling both ways takes
_REACH = 40.0  # of a feature from the batch's centre: within it, no exponential leaves float32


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


class _Pools(NamedTuple):
    """The first distinct labels. Spare pools are empty, and repeat the last label."""

    labels: jax.Array
    members: jax.Array  # [pools, N], 0 or 1

    @classmethod
    def of(cls, partners: _Ranked) -> "_Pools":
        labels = partners.label
        pool = jnp.pad(labels[1:] != labels[:-1], (1, 0)).cumsum()
        members = (pool[None, :] == jnp.arange(_MOST_POOLS)[:, None]) & partners.valid[None, :]
        distinct = jnp.full(_MOST_POOLS, labels[-1]).at[pool].set(labels, mode="drop")
        return cls(distinct, members.astype(partners.weights.dtype))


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

    def summed(term: PairTerm, shared: Any) -> jax.Array:
        return sum_over_pairs(term, features, anchors, shared, axis_name, block_size, order)

    one_by_one = functools.partial(summed, _term, partners)
    if len(order) < _FEWEST_ROWS_TO_POOL:
        local = one_by_one()
    else:
        pools = _Pools.of(partners)
        is_near = everyone.squared_length.max() < _REACH**2
        fits = is_near & (pools.labels[-1] == partners.label[-1])
        local = jax.lax.cond(fits, lambda: summed(_pooled_term, (partners, pools)), one_by_one)
    others = total(rows.valid.sum(), axis_name) - 1
    return average(local, jnp.where(rows.valid, others, 0), rows, axis_name)


def _term(gram: jax.Array, anchors: _Ranked, partners: _Ranked) -> jax.Array:
    logits, other = _logits(gram, anchors, partners)
    denominators = _denominators(logits, anchors.label, partners.label)
    return (jnp.where(other, denominators - logits, 0).sum(-1) * anchors.weights).sum()


def _pooled_term(gram: jax.Array, anchors: _Ranked, shared: tuple[_Ranked, _Pools]) -> jax.Array:
    partners, pools = shared
    logits, other = _logits(gram, anchors, partners)
    counts = pools.members.sum(-1)[None, :] - (pools.labels[None, :] == anchors.label[:, None])
    is_filled = anchors.valid[:, None] & (counts > 0)
    masses = jnp.where(is_filled, dot(jnp.exp(logits + _REACH), pools.members), 1)
    pooled = jnp.where(is_filled, jnp.log(masses) - _REACH, _ABSENT)
    denominators = counts * _denominators(pooled, anchors.label, pools.labels)
    terms = jnp.where(is_filled, denominators, 0).sum(-1) - jnp.where(other, logits, 0).sum(-1)
    return (terms * anchors.weights).sum()


def _logits(gram: jax.Array, anchors: _Ranked, partners: _Ranked) -> tuple[jax.Array, jax.Array]:
    """And which pairs count."""
    squared, coincide = squared_distances(gram, anchors.squared_length, partners.squared_length)
    other = anchors.valid[:, None] & partners.valid[None, :]
    other &= anchors.number[:, None] != partners.number[None, :]
    return jnp.where(other, -squared * inverse_root(squared, coincide), _ABSENT), other


def _denominators(logits: jax.Array, own: jax.Array, ascending: jax.Array) -> jax.Array:
    """For each column, the log-sum-exp of those whose label is at least as far from the row's."""
    offsets = ascending[None, :] - own[:, None]
    low_stop = _count_below(offsets, -jnp.abs(offsets), "right")
    # Where the labels are equal the two runs would overlap.
    high_start = jnp.maximum(_count_below(offsets, jnp.abs(offsets), "left"), low_stop)
    lengths = jnp.stack([low_stop, len(ascending) - high_start])
    ends = jnp.stack([logits, logits[:, ::-1]])
    runs = _running_logsumexp(jnp.pad(ends, ((0, 0), (0, 0), (1, 0)), constant_values=_ABSENT))
    return jnp.logaddexp(*jnp.take_along_axis(runs, lengths, axis=2, mode="promise_in_bounds"))


def _running_logsumexp(logits: jax.Array) -> jax.Array:
    """Along the last axis. On a CPU, a plain loop compiles and runs faster than JAX's tree."""
    if jax.default_backend() != "cpu":
        return jax.lax.cumlogsumexp(logits, logits.ndim - 1)
    columns = jnp.moveaxis(logits, -1, 0)
    start = jnp.full_like(columns[0], _ABSENT)
    sums = jax.lax.scan(lambda so_far, one: (jnp.logaddexp(so_far, one),) * 2, start, columns)[1]
    return jnp.moveaxis(sums, 0, -1)


def _count_below(ascending: jax.Array, values: jax.Array, side: str) -> jax.Array:
    return jax.vmap(functools.partial(jnp.searchsorted, side=side))(ascending, values)
