"""From raw labels to proxy indices."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from ordcon_jax.losses import checks


@dataclasses.dataclass(frozen=True, eq=False)
class LabelIndex:
    """Groups of labels, one for each proxy. Fit it once, and call it on any labels.

    Attributes:
        values: `[A]` ascending `label_values`: the mean of each group's training labels.
        edges: `[A - 1]` places between the groups: labels or, with `width`, numbers of spans.

    Example:
        >>> index = LabelIndex.fit([40, 3, 5, 40], width=6)
        >>> index.values.tolist(), index([0, 11, 90]).tolist()
        ([4.0, 40.0], [0, 0, 1])
    """

    values: np.ndarray
    edges: np.ndarray
    width: float | None = None
    dates: np.dtype | None = None

    @classmethod
    def fit(
        cls, labels: ArrayLike, *, width: float | None = None, bins: int | None = None
    ) -> "LabelIndex":
        """Every distinct label gets a proxy, unless labels are grouped. No group is empty.

        Args:
            labels: `[N]` finite numbers, or dates: all the training labels.
            width: Group labels into `[0, width)`, `[width, 2 * width)`, and so on.
            bins: Group labels into this many groups of about equal size, or one per distinct
                label if those are fewer.

        Returns:
            The index.
        """
        raw, given = _numbers(labels), np.asarray(labels).dtype
        if width is not None and bins is not None:
            raise ValueError("give width or bins, not both")
        if not all(size is None or 0 < size < np.inf for size in (width, bins)):
            raise ValueError("width and bins must be positive")
        distinct, counts = np.unique(raw, return_counts=True)
        places = _places(distinct, width)
        keys = _equal_shares(counts, int(bins)) if bins else places
        starts = np.flatnonzero(np.append(True, keys[1:] > keys[:-1]))
        values = distinct.astype(np.float64)
        if width or bins:
            values = np.add.reduceat(values * counts, starts) / np.add.reduceat(counts, starts)
        elif not (np.diff(values) > 0).all():
            values = distinct
        edges = places[starts[1:] - 1] / 2 + places[starts[1:]] / 2
        return cls(values, edges, width, given if given.kind in "mM" else None)

    def __call__(self, labels: ArrayLike) -> np.ndarray:
        """Index any labels. One that falls in no group gets the nearest.

        Returns:
            `[N]` int32 indices into `values` and the proxies.
        """
        raw = _numbers(labels if self.dates is None else np.asarray(labels, self.dates))
        return np.searchsorted(self.edges, _places(raw, self.width)).astype(np.int32)


def index_labels(
    labels: ArrayLike, *, width: float | None = None, bins: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`LabelIndex` for one set of labels. Another set would be numbered otherwise.

    Returns:
        Each label's `[N]` proxy index, and the proxies' `[A]` ascending `label_values`.

    Example:
        >>> indices, values = index_labels([40, 3, 5, 40], width=6)
        >>> indices.tolist(), values.tolist()
        ([1, 0, 0, 1], [4.0, 40.0])
    """
    index = LabelIndex.fit(labels, width=width, bins=bins)
    return index(labels), index.values


def _numbers(labels: ArrayLike) -> np.ndarray:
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
    return raw


def _places(labels: np.ndarray, width: float | None) -> np.ndarray:
    """Long doubles keep 64-bit integers apart, where the platform has them."""
    return (spans_of(labels, width) if width else labels).astype(np.longdouble)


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
