"""Where proxies start."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ordcon_jax.losses import checks
from ordcon_jax.losses.conventions import Features, Labels, Mask
from ordcon_jax.losses.geometry import dot


def random_proxies(
    key: jax.Array, classes: int, width: int, *, spread: float = 0.1
) -> Float[Array, "classes width"]:
    """Gaussian proxies. The losses ignore their scale, so small ones are quick to move.

    Returns:
        `[classes, width]`.
    """
    return spread * jax.random.normal(key, (classes, width))


def mean_proxies(
    features: Features, labels: Labels, classes: int, *, where: Mask | None = None
) -> Float[Array, "classes width"]:
    """Each group's mean feature: a start for a trained encoder, and prototypes to read with.

    A group without a row takes the mean of the nearest rows in label.

    Returns:
        `[classes, d]`.

    Example:
        >>> mean_proxies(jnp.array([[0.0], [2.0], [7.0]]), jnp.array([0, 0, 3]), 4).tolist()
        [[1.0], [1.0], [7.0], [7.0]]
    """
    rows = checks.indexed_rows(checks.matrix(features, "features"), labels, classes, where)
    gaps = jnp.abs(jnp.arange(classes)[:, None] - rows.labels[None, :])
    gaps = jnp.where(rows.valid[None, :], gaps, classes)
    members = (gaps == gaps.min(-1, keepdims=True)) * rows.taint[None, :]
    return dot(members / members.sum(-1, keepdims=True), rows.values.T)
