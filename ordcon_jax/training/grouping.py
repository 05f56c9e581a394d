"""Which labels share a proxy."""

import numpy as np

from ordcon_jax.labels import AGE, Label
from ordcon_jax.losses import index_labels
from ordcon_jax.training.config import Loss

# Groups of equal size alone would be so wide in the tails that no estimate could reach them.
_EVEN_SHARE = 0.3


def group_labels(
    label: Label, labels: np.ndarray, learned: np.ndarray, settings: Loss
) -> np.ndarray:
    """Each label's group, numbered in ascending order. `learned` is the labels on their scale."""
    if width := settings.age_group_years if label == AGE else label.group_width:
        keys = index_labels(labels, width=width)[0]
        # Labels that the scale cannot tell apart must not be parted by the edge of a span.
        _, first, places = np.unique(learned, return_index=True, return_inverse=True)
        return np.unique(keys[first], return_inverse=True)[1][places].astype(np.int32)
    distinct, places, counts = np.unique(learned, return_inverse=True, return_counts=True)
    if len(distinct) <= settings.label_groups:
        return places.astype(np.int32)
    by_rank = (counts.cumsum() - counts / 2) / len(learned)
    by_value = (distinct - distinct[0]) / np.ptp(distinct)
    keys = np.floor(settings.label_groups * ((1 - _EVEN_SHARE) * by_rank + _EVEN_SHARE * by_value))
    return np.unique(keys, return_inverse=True)[1][places].astype(np.int32)
