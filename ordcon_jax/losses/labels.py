"""From raw labels to proxy indices."""

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ordcon_jax.losses import checks


def index_labels(
    labels: ArrayLike, *, width: float | None = None, bins: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's proxy index, and the ascending `label_values` of the proxies.

    Call it once on all training labels, not on each batch. Every distinct label gets a proxy,
    unless labels are grouped; a group's value is the mean of its labels, and no group is empty.

    Args:
        labels: `[N]` finite numbers, or dates.
        width: Group labels into `[0, width)`, `[width, 2 * width)`, and so on.
        bins: Group labels into this many groups of about equal size, or one per distinct label
            if those are fewer.

    Example:
        >>> indices, values = index_labels([40, 3, 5, 40], width=6)
        >>> indices.tolist(), values.tolist()
        ([1, 0, 0, 1], [4.0, 40.0])
    """
    if np.ndim(labels) != 1 or not np.size(labels):
        raise ValueError("labels must be a non-empty vector of finite numbers")
    raw = np.asarray(labels)
    if raw.dtype.kind in "USO":
        try:
            raw = raw.astype(np.float64)
        except (TypeError, ValueError):
            raise ValueError(f"labels must be numbers: {checks.TEXT_LABELS}") from None
    raw = checks.numbers(raw, len(raw), "labels")
    if not np.isfinite(raw).all():
        raise ValueError("labels must be a non-empty vector of finite numbers")
    if width is not None and bins is not None:
        raise ValueError("give width or bins, not both")
    if not all(size is None or 0 < size < np.inf for size in (width, bins)):
        raise ValueError("width and bins must be positive")
    distinct, indices, counts = np.unique(raw, return_inverse=True, return_counts=True)
    if width is None and bins is None:
        floats = distinct.astype(np.float64)
        return indices.astype(np.int32), floats if (np.diff(floats) > 0).all() else distinct
    keys = spans_of(distinct, width) if width else _equal_shares(counts, int(bins or 1))
    indices = np.unique(keys, return_inverse=True)[1][indices]
    means = np.bincount(indices, raw.astype(np.float64)) / np.bincount(indices)
    return indices.astype(np.int32), means


def spans_of(labels: np.ndarray, width: float) -> np.ndarray:
    """Which of `[0, width)`, `[width, 2 * width)`, ... holds each label.

    A fraction that its type rounds to just short of an edge, as float32 does 0.7, is on the edge.
    """
    exact, width = labels.astype(np.float64), float(str(width))
    precision = jnp.finfo(labels.dtype).eps if jnp.issubdtype(labels.dtype, jnp.floating) else 0
    rounding = np.where(exact % 1 == 0, 0, 1.5 * float(precision) * np.abs(exact))
    with np.errstate(over="ignore"):
        return np.floor(exact / width + np.clip(rounding / width, 1e-9, 0.25))


def _equal_shares(counts: np.ndarray, bins: int) -> np.ndarray:
    """A group for each distinct label. Each group takes its share of what the earlier ones left."""
    before = np.concatenate([[0], counts.cumsum()])
    starts = [0]
    for left in range(min(bins, len(counts)), 1, -1):
        wanted = before[starts[-1]] + (before[-1] - before[starts[-1]]) / left
        above = int(np.searchsorted(before, wanted))
        nearest = above - (wanted - before[above - 1] < before[above] - wanted)
        starts.append(int(np.clip(nearest, starts[-1] + 1, len(counts) - left + 1)))
    return np.searchsorted(starts, np.arange(len(counts)), side="right")
