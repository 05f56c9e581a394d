"""Algorithm 1: the statistics of a probe's distances to each individual's images."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from age_datasets.metrics.recognition import row_blocks
from ifp.distances import Metric, RegionDistances

Statistics = Literal["paper", "min", "min-mean", "min-mean-std"]

PAPER, MIN, MEAN, STD = range(4)
COLUMNS: dict[str, list[int]] = {
    "paper": [PAPER],
    "min": [MIN],
    "min-mean": [MIN, MEAN],
    "min-mean-std": [MIN, MEAN, STD],
}


def sample_keys(features: np.ndarray) -> list[str]:
    """Equal for copies of a sample, also after the rounding of a float64 transformer."""
    rows = (row.astype(np.float32) + np.float32(0) for row in features)  # -0.0 becomes 0.0
    return [hashlib.sha256(row.tobytes()).hexdigest() for row in rows]


class Galleries:
    """Every individual's images.

    Args:
        owners: Each image's individual, numbered from 0 without gaps.
        keys: Hexadecimal hashes that tell which samples are one and the same.
    """

    def __init__(
        self,
        features: np.ndarray,
        owners: np.ndarray,
        keys: Sequence[str],
        regions: int,
        metric: Metric,
        seed: int = 0,
    ) -> None:
        self.order = np.argsort(owners, kind="stable")
        self.owners, self.sizes = owners[self.order], np.bincount(owners)
        self.starts = self.sizes.cumsum() - self.sizes
        self.distances, self.seed = RegionDistances(features[self.order], regions, metric), seed
        self._places = defaultdict(list)
        for place, row in enumerate(self.order):
            self._places[keys[row]].append(place)

    def left_out(self, key: str) -> np.ndarray:
        """The places, in `order`, of the images that this probe must not meet.

        They are its copies and, from every other gallery, as many again by seed: otherwise the
        one gallery that is short would give the answer away. No label is looked at.
        """
        copies = np.array(self._places.get(key, []), dtype=int)
        if not len(copies):
            return copies
        holders, held = np.unique(self.owners[copies], return_counts=True)
        rng = np.random.default_rng([self.seed, int(key[:16], 16)])
        turns = np.arange(held.max())[:, None] + rng.integers(self.sizes)[None, :]
        chosen = np.delete(self.starts + turns % self.sizes, holders, axis=1)
        places = [copies, chosen.ravel()]
        for holder, count in zip(holders[held < held.max()], held[held < held.max()], strict=True):
            rest = np.setdiff1d(np.flatnonzero(self.owners == holder), copies)
            places.append(rng.permutation(rest)[: held.max() - count])
        return np.unique(np.concatenate(places))

    def sole_holder(self, key: str) -> int | None:
        """The individual who has this very sample and no other, and so cannot be paired with it."""
        holders, held = np.unique(self.owners[self._places.get(key, [])], return_counts=True)
        return int(holders[0]) if len(holders) == 1 and held[0] == self.sizes[holders[0]] else None

    def blocks(self, probes: np.ndarray, keys: Sequence[str]) -> Iterator[np.ndarray]:
        """`[probes, individuals, 4, regions]` statistics, a few probes at a time.

        They are NaN where a gallery is left empty.
        """
        for block in row_blocks(len(probes), len(self.order) * self.distances.regions):
            left_out = [self.left_out(key) for key in keys[block]]
            yield self._statistics(self.distances(probes[block]), left_out)

    def pair(
        self, probes: np.ndarray, keys: Sequence[str], people: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        return np.concatenate([block[:, people] for block in self.blocks(probes, keys)])

    def _statistics(self, distances: np.ndarray, left_out: list[np.ndarray]) -> np.ndarray:
        probes = np.repeat(np.arange(len(left_out)), [len(places) for places in left_out])
        places = np.concatenate(left_out)
        counts = np.tile(self.sizes.astype(np.float32), (len(left_out), 1))
        np.subtract.at(counts, (probes, self.owners[places]), np.float32(1))
        counts[counts == 0] = np.nan

        distances[:, probes, places] = np.inf
        nearest = np.minimum.reduceat(distances, self.starts, axis=-1)
        nearest[:, np.isnan(counts)] = np.nan
        # Measured from the nearest, so that the variance subtracts small numbers.
        distances -= np.repeat(nearest, self.sizes, axis=-1)
        distances[:, probes, places] = 0
        sums = np.add.reduceat(distances, self.starts, axis=-1)
        squares = np.add.reduceat(np.square(distances, out=distances), self.starts, axis=-1)
        mean = nearest + sums / counts
        std = np.sqrt(np.maximum(squares - sums**2 / counts, 0) / np.maximum(counts - 1, 1))
        paper = np.divide(std, mean, out=std * mean, where=std >= 1)
        return np.stack([paper, nearest, mean, std]).transpose(2, 3, 0, 1)


class PairTable:
    """The galleries' own images against every individual.

    Like `pair`'s array it is indexed by rows, or by `np.ix_` of rows and individuals. Only the
    `kept` rows and individuals stay in memory. Any others are computed when they are asked for.
    """

    def __init__(
        self,
        galleries: Galleries,
        features: np.ndarray,
        keys: Sequence[str],
        kept: tuple[np.ndarray, np.ndarray],
    ) -> None:
        self._galleries, self._features, self._keys = galleries, features, np.array(keys)
        self.shape = (len(features), len(galleries.sizes), 4, galleries.distances.regions)
        self._kept, self._places = self._computed(*kept), [np.full(n, -1) for n in self.shape[:2]]
        for places, chosen in zip(self._places, kept, strict=True):
            places[chosen] = np.arange(len(chosen))

    def __getitem__(self, index: np.ndarray | tuple[np.ndarray, ...]) -> np.ndarray:
        whole = index if isinstance(index, tuple) else (index, np.arange(self.shape[1]))
        rows, people = map(np.ravel, whole)
        down, across = self._places[0][rows], self._places[1][people]
        table, is_new = self._kept[np.ix_(down, across)], (down < 0) | (across < 0).any()
        if is_new.any():
            table[is_new] = self._computed(rows[is_new], people)
        return table

    def _computed(self, rows: np.ndarray, people: np.ndarray) -> np.ndarray:
        return self._galleries.pair(self._features[rows], self._keys[rows].tolist(), people)


def pair_features(table: np.ndarray, statistics: str) -> np.ndarray:
    """What reaches the SVMs: the named statistics of every region, on the last axis."""
    return table[..., COLUMNS[statistics], :].reshape(*table.shape[:-2], -1)


def nearest_neighbour_scores(table: np.ndarray) -> np.ndarray:
    """Minus the distance to the nearest image, for a table of the whole face as one region."""
    return np.nan_to_num(-table[..., MIN, :].mean(-1), nan=-np.inf)
