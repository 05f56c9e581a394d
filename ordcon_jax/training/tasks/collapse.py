"""Telling when identity features have become all alike."""

import numpy as np

from age_datasets.metrics.recognition import unit_rows
from ordcon_jax.training.config import Identity

_LEAST_RANK = 1.8  # on drawn faces, runs that learn stay above 2.4


def effective_rank(features: np.ndarray) -> float:
    """How many directions the unit features fill: the perplexity of their spectrum.

    They are not centred, because cosines are not: a large shared mean counts as collapse.
    """
    energies = np.square(np.linalg.svd(unit_rows(features), compute_uv=False))
    if not energies.any():
        return 0.0
    shares = energies / energies.sum()
    return float(np.prod(shares**-shares))


def collapse(rank: float, room: int, settings: Identity) -> str:
    """The cause and the cure, or nothing. `room` is the people or the width, whichever is less."""
    if rank >= min(_LEAST_RANK, (room - 1) / 2):
        return ""
    cure = "a lower `colour_jitter`, `age_weight` or `learning_rate`"
    return (
        f"the identity features have collapsed to an effective rank of {rank:.2f}, so all faces "
        "look alike: train again, into a new `out`, with "
        + (cure if settings.centre_features else "`centre_features=True`")
    )
