"""From raw labels to proxy indices."""

import numpy as np
from numpy.typing import ArrayLike


def index_labels(
    labels: ArrayLike, *, width: float | None = None, bins: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's proxy index, and the ascending `label_values` of the proxies.

    Call it once on all training labels, not on each batch. Every distinct label gets a proxy,
    unless labels are grouped; a group's value is the mean of its labels, and no group is empty.

    Args:
        labels: `[N]` finite numbers.
        width: Group labels into `[0, width)`, `[width, 2 * width)`, and so on.
        bins: Group labels into at most this many groups of about equal size.

    Example:
        >>> indices, values = index_labels([40, 3, 5, 40], width=6)
        >>> indices.tolist(), values.tolist()
        ([1, 0, 0, 1], [4.0, 40.0])
    """
    raw = np.asarray(labels, dtype=np.float64)
    if raw.ndim != 1 or not len(raw) or not np.isfinite(raw).all():
        raise ValueError("labels must be a non-empty vector of finite numbers")
    if width is not None and bins is not None:
        raise ValueError("give width or bins, not both")
    if not all(size is None or size > 0 for size in (width, bins)):
        raise ValueError("width and bins must be positive")
    keys: np.ndarray = raw
    if width is not None:
        keys = np.floor(raw / width + 1e-9)  # 0.3 / 0.1 is just short of 3
    elif bins is not None:
        keys = np.searchsorted(np.quantile(raw, np.arange(1, bins) / bins), raw)
    distinct, indices = np.unique(keys, return_inverse=True)
    values = distinct if keys is raw else np.bincount(indices, raw) / np.bincount(indices)
    return indices.astype(np.int32), values
