"""The order loss (Eq. 1-12), without ever building the `[N, N, d]` direction vectors.

With `v(a, b)` the unit vector from `b` to `a`, and `U[i, b] = z_i . v(c[y_i], c[b])`,

    v(c[y_i], c[y_j]) . v(z_i, z_j) = (U[i, y_j] + U[j, y_i]) / |z_i - z_j|

and the distance comes from the Gram matrix. Columns are picked by multiplying with one-hot rows,
because the gradient of a gather is a scatter, which is slow element by element.
"""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp

from ordcon_jax.losses import checks
from ordcon_jax.losses.blocking import sum_over_pairs
from ordcon_jax.losses.collectives import average, gather, total
from ordcon_jax.losses.conventions import (
    TEMPERATURE,
    AxisName,
    Features,
    Labels,
    Mask,
    Number,
    Proxies,
    Scalar,
    Weights,
)
from ordcon_jax.losses.geometry import centred, dot, inverse_distances, masked_logsumexp, unit
from ordcon_jax.losses.sharding import on_any_mesh


@on_any_mesh
def order_loss(
    features: Features,
    labels: Labels,
    proxies: Proxies,
    *,
    temperature: Number = TEMPERATURE,
    denominator: Literal["side", "batch"] = "side",
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
    block_size: int | None = None,
) -> Scalar:
    """Turn the direction between two features towards the direction between their proxies.

    For anchor `i` and side `s` (+1 for partners with a higher label, -1 for lower):

        toward(i, j) = v(c[y_i], c[y_j])     . v(z_i, z_j) / temperature
        away(i, k)   = v(c[y_i], c[y_i - s]) . v(z_i, z_k) / temperature
        loss         = mean_i sum_s [logsumexp_k away(i, k) - mean_j toward(i, j)]

    It can be negative. Moving or scaling the features does not change it.

    Args:
        features: `[N, d]`.
        labels: `[N]` integer indices into `proxies`.
        proxies: `[A, d]` learnable centres, in ascending order of label.
        temperature: Lower is sharper.
        denominator: `k` runs over the same "side", or over the whole "batch" as Eq. 6 prints it.
        weights: `[N]`, 0 or more. The mean over anchors is weighted; all rows stay partners.
        where: `[N]` booleans; False marks padding.
        axis_name: The mapped axis along which the batch is spread.
        block_size: Rows computed at a time. Chosen automatically; smaller takes less memory.

    Returns:
        A scalar: the mean over anchors.

    Example:
        >>> line = jnp.array([[0.0], [1.0]])
        >>> float(order_loss(line, jnp.array([0, 1]), line, temperature=1.0))
        -2.0
    """
    if denominator not in _ORDER_TERMS:
        raise ValueError(f'denominator must be "side" or "batch", not {denominator!r}')
    rows, proxies = checks.proxy_rows(features, labels, proxies, temperature, where)
    rows = checks.weighted(rows, weights)
    term = _ORDER_TERMS[denominator]
    local = _sum_of_terms(term, rows, proxies, temperature, axis_name, block_size)
    return average(local, rows.valid, rows, axis_name)


@on_any_mesh
def geometric_order_loss(
    features: Features,
    labels: Labels,
    proxies: Proxies,
    *,
    temperature: Number = 1.0,
    weights: Weights | None = None,
    where: Mask | None = None,
    axis_name: AxisName = None,
    block_size: int | None = None,
) -> Scalar:
    """Geometric Order Learning's two-way order loss (Lee, Shin and Kim, 2022).

    The mean of `softplus(away(i, j) - toward(i, j))` over the pairs whose labels differ. The terms
    and arguments are those of `order_loss`.

    Returns:
        A scalar, 0 or more.
    """
    rows, proxies = checks.proxy_rows(features, labels, proxies, temperature, where)
    rows = checks.weighted(rows, weights)
    local = _sum_of_terms(_two_way_term, rows, proxies, temperature, axis_name, block_size)
    partners = jnp.add(*_partners_by_side(rows, len(proxies), axis_name))
    return average(local, partners, rows, axis_name)


def _partners_by_side(
    rows: checks.Rows, classes: int, axis_name: AxisName
) -> tuple[jax.Array, jax.Array]:
    """How many rows of the whole batch have a higher label than each, and how many a lower."""
    sizes = total(jnp.zeros(classes, int).at[rows.labels].add(rows.valid.astype(int)), axis_name)
    up_to = sizes.cumsum()
    above, below = (
        (rows.valid * side[rows.labels]).astype(rows.values.dtype)
        for side in (up_to[-1] - up_to, up_to - sizes)
    )
    return above, below


class _Points(NamedTuple):
    """What the pair terms need of each feature. Projections are divided by the temperature.

    Partners hold the matrices transposed.
    """

    labels: jax.Array
    valid: jax.Array
    weights: jax.Array
    above: jax.Array  # the count of partners with a higher label
    below: jax.Array
    one_hot: jax.Array  # [N, A]
    squared_length: jax.Array
    from_proxy: jax.Array  # [N, A]: U
    along_step: jax.Array  # [N, A]: on v(c[a], c[a - 1]), the reference for higher partners
    along_next_step: jax.Array  # [N, A]: on v(c[a + 1], c[a]), minus the one for lower partners


class _Pairs(NamedTuple):
    """`[B, N]` each."""

    higher: jax.Array
    lower: jax.Array
    inverse: jax.Array
    half_toward: jax.Array  # the partner's part; the other is its transpose
    away_higher: jax.Array
    away_lower: jax.Array


@functools.partial(jax.jit, static_argnames=("term", "axis_name", "block_size"))
def _sum_of_terms(
    term: Callable[[jax.Array, _Points, _Points], jax.Array],
    rows: checks.Rows,
    proxies: jax.Array,
    temperature: Number,
    axis_name: AxisName,
    block_size: int | None,
) -> jax.Array:
    features = centred(rows.values, rows.valid, axis_name)
    points = _project(features, rows, proxies, temperature, axis_name)
    partners = jax.tree.map(jnp.transpose, gather(points, axis_name))
    return sum_over_pairs(term, features, points, partners, axis_name, block_size)


def _project(
    features: jax.Array,
    rows: checks.Rows,
    proxies: jax.Array,
    temperature: Number,
    axis_name: AxisName,
) -> _Points:
    classes = len(proxies)
    # The first and last proxy lack a neighbour, and reflect the one they have.
    steps = unit(jnp.diff(proxies, axis=0)) if classes > 1 else jnp.zeros_like(proxies)
    proxies = centred(proxies, jnp.ones(classes, bool))
    projections = dot(features, jnp.concatenate([proxies, steps])) / temperature
    on_proxies, on_steps = projections[:, :classes], projections[:, classes:]

    one_hot = jax.nn.one_hot(rows.labels, classes, dtype=features.dtype)
    squares = jnp.square(proxies).sum(-1)
    inverse_gaps = dot(one_hot, inverse_distances(dot(proxies, proxies), squares, squares))
    on_own_proxy = (on_proxies * one_hot).sum(-1, keepdims=True)
    above, below = _partners_by_side(rows, classes, axis_name)
    return _Points(
        labels=rows.labels,
        valid=rows.valid,
        weights=rows.weights,
        above=above,
        below=below,
        one_hot=one_hot,
        squared_length=jnp.square(features).sum(-1),
        from_proxy=(on_own_proxy - on_proxies) * inverse_gaps,
        along_step=jnp.concatenate([on_steps[:, :1], on_steps], axis=1)[:, :classes],
        along_next_step=jnp.concatenate([on_steps, on_steps[:, -1:]], axis=1)[:, :classes],
    )


def _pairs(gram: jax.Array, anchors: _Points, partners: _Points) -> _Pairs:
    inverse = inverse_distances(gram, anchors.squared_length, partners.squared_length)
    valid = anchors.valid[:, None] & partners.valid[None, :]

    def at_anchors_label(of_partners: jax.Array) -> jax.Array:
        if jax.default_backend() == "cpu":  # where whole rows are gathered and scattered quickly
            return of_partners.at[anchors.labels].get(mode="promise_in_bounds")
        return dot(anchors.one_hot, of_partners.T)

    def difference(of_anchors: jax.Array, of_partners: jax.Array) -> jax.Array:
        own = (of_anchors * anchors.one_hot).sum(-1, keepdims=True)
        return own - at_anchors_label(of_partners)

    return _Pairs(
        higher=valid & (partners.labels[None, :] > anchors.labels[:, None]),
        lower=valid & (partners.labels[None, :] < anchors.labels[:, None]),
        inverse=inverse,
        half_toward=at_anchors_label(partners.from_proxy) * inverse,
        away_higher=difference(anchors.along_step, partners.along_step) * inverse,
        away_lower=-difference(anchors.along_next_step, partners.along_next_step) * inverse,
    )


def _order_term(
    gram: jax.Array, anchors: _Points, partners: _Points, *, whole_batch: bool
) -> jax.Array:
    pairs = _pairs(gram, anchors, partners)
    loss = jnp.zeros((), gram.dtype)
    sides = (
        (pairs.higher, pairs.away_higher, anchors.above, partners.below),
        (pairs.lower, pairs.away_lower, anchors.below, partners.above),
    )
    shares = jnp.zeros_like(gram)
    for side, away, count, partners_count in sides:
        repulsion = masked_logsumexp(away, partners.valid[None, :] if whole_batch else side)
        loss += (jnp.where(count > 0, repulsion, 0) * anchors.weights).sum()
        # A half counts in this anchor's mean and in its partner's, which spares its transpose.
        own, theirs = (
            p.weights / jnp.maximum(n, 1) for p, n in ((anchors, count), (partners, partners_count))
        )
        shares = jnp.where(side, own[:, None] + theirs[None, :], shares)
    return loss - (shares * pairs.half_toward).sum(-1).sum()


def _two_way_term(gram: jax.Array, anchors: _Points, partners: _Points) -> jax.Array:
    pairs = _pairs(gram, anchors, partners)
    away = jnp.where(pairs.higher, pairs.away_higher, pairs.away_lower)
    toward = pairs.half_toward + dot(anchors.from_proxy, partners.one_hot.T) * pairs.inverse
    terms = jnp.where(pairs.higher | pairs.lower, jax.nn.softplus(away - toward), 0)
    return (terms.sum(-1) * anchors.weights).sum()


_ORDER_TERMS = {
    "side": functools.partial(_order_term, whole_batch=False),
    "batch": functools.partial(_order_term, whole_batch=True),
}
