"""Which rows a step sees, and where they lie. Both are pure functions of seed and step."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np


class Slots(NamedTuple):
    """This host's places in a batch, as `[local devices, chunks, rows]` arrays.

    A batch that does not divide evenly is padded, so any number of devices computes the same step.
    """

    place: np.ndarray
    real: np.ndarray


def per_device(batch_size: int) -> int:
    return -(-batch_size // jax.device_count())


def local_slots(batch_size: int, chunks: int = 1) -> Slots:
    """A row's chunk is its place modulo `chunks`, on any number of devices."""
    rows = -(-per_device(batch_size) // chunks)
    shape = (jax.process_count(), jax.local_device_count(), rows, chunks)
    # Neighbours go to different chunks. They are often one person, whom BatchNorm would take away.
    places = np.arange(np.prod(shape), dtype=np.int32).reshape(shape).swapaxes(2, 3)
    places = places[jax.process_index()]
    return Slots(np.minimum(places, batch_size - 1), places < batch_size)


def shuffled_batch(count: int, batch_size: int, stream: tuple[int, ...], step: int) -> np.ndarray:
    """Distinct numbers below `count`. Each epoch is a new shuffle, less its odd remainder."""
    epoch, batch = divmod(step, count // batch_size)
    return _shuffle(count, (*stream, epoch))[batch * batch_size : (batch + 1) * batch_size]


def people_batch(
    members: Sequence[np.ndarray], batch_size: int, each: int, stream: tuple[int, ...], step: int
) -> np.ndarray:
    """Up to `each` rows of one random person after another, and no row twice.

    `members` holds each person's rows. If the people run out, they all give more.
    """
    rng = np.random.default_rng((*stream, step))
    people = [members[person] for person in rng.permutation(len(members))[:batch_size]]
    rows = np.concatenate([rng.permutation(own) for own in people])
    turns = np.concatenate([np.arange(len(own)) // each for own in people])
    return rows[np.argsort(turns, kind="stable")[:batch_size]]


@functools.lru_cache(maxsize=4)
def _shuffle(count: int, seed: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(seed).permutation(count)
