"""The paper's measures of a feature space: Align (Eq. 23) and Div (Eq. 24-25)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ordcon_jax.losses import checks
from ordcon_jax.losses.blocking import sum_over_pairs
from ordcon_jax.losses.collectives import average, gather, mean_over_rows
from ordcon_jax.losses.conventions import AxisName, Features, Labels, Mask, Scalar
from ordcon_jax.losses.geometry import centred, dot, inverse_distances, unit
from ordcon_jax.losses.sharding import on_any_mesh
from ordcon_jax.losses.spacing import spaced_rows


@on_any_mesh
def alignment(
    first_view: Features,
    second_view: Features,
    *,
    where: Mask | None = None,
    axis_name: AxisName = None,
) -> Scalar:
    """Align: the mean squared distance between two views' unit features. 0 is ideal.

    Returns:
        A scalar from 0 to 4.

    Example:
        >>> float(alignment(jnp.array([[3.0, 0.0]]), jnp.array([[0.0, 1.0]])))
        2.0
    """
    first, second = (
        checks.valued_rows(view, jnp.zeros(len(view)), where)
        for view in checks.two_views(first_view, second_view)
    )
    distances = jnp.square(unit(first.values) - unit(second.values)).sum(-1)
    return mean_over_rows(distances, first, axis_name)


@on_any_mesh
def divergence(
    features: Features, labels: Labels, *, where: Mask | None = None, axis_name: AxisName = None
) -> Scalar:
    """Div: how well the directions from lower to higher labels agree with the overall one.

    The overall direction runs from the mean feature of the lowest label to that of the highest.
    1 is ideal, and it is 0 where all labels are equal.

    Returns:
        A scalar from -1 to 1.

    Example:
        >>> float(divergence(jnp.array([[0.0], [2.0], [4.0]]), jnp.array([10, 20, 30])))
        1.0
    """
    rows = spaced_rows(checks.matrix(features, "features"), labels, where, axis_name)
    return _divergence(rows, axis_name)


class _Placed(NamedTuple):
    label: jax.Array
    valid: jax.Array
    squared_length: jax.Array
    position: jax.Array  # along the overall direction


@functools.partial(jax.jit, static_argnames="axis_name")
def _divergence(rows: checks.Rows, axis_name: AxisName) -> jax.Array:
    features, labels = centred(rows.values, rows.valid, axis_name), rows.labels
    all_features, all_labels, all_valid = gather((features, labels, rows.valid), axis_name)
    ascending = jnp.sort(jnp.where(all_valid, all_labels, all_labels.max()))

    def centre(label: jax.Array) -> jax.Array:
        members = (all_valid & (all_labels == label))[:, None]
        return (all_features * members).sum(0, keepdims=True) / jnp.maximum(members.sum(), 1)

    overall = unit(centre(ascending[all_valid.sum() - 1]) - centre(ascending[0]))
    placed = _Placed(labels, rows.valid, jnp.square(features).sum(-1), dot(features, overall)[:, 0])
    local = sum_over_pairs(_term, features, placed, gather(placed, axis_name), axis_name, None)
    lower_partners = jnp.where(rows.valid, jnp.searchsorted(ascending, labels), 0)
    return average(local, lower_partners, rows, axis_name)


def _term(gram: jax.Array, anchors: _Placed, partners: _Placed) -> jax.Array:
    inverse = inverse_distances(gram, anchors.squared_length, partners.squared_length)
    cosines = (anchors.position[:, None] - partners.position[None, :]) * inverse
    lower = partners.valid[None, :] & (partners.label[None, :] < anchors.label[:, None])
    return jnp.where(anchors.valid[:, None] & lower, cosines, 0).sum()
