"""The score above which a pair of photos is accepted as one person."""

import dataclasses
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from age_datasets.errors import InputError
from age_datasets.progress import log

# With fewer validation people than this, a threshold is cross-fitted on the training people too.
ENOUGH_PEOPLE = 10

_CONFIDENCE = 0.9
_RESAMPLES = 200
_FOLDS = 3
_FEWEST_IN_TAIL = 30
_MOST_PHOTOS_COUNTED = 6
_LEAST_RATE, _TRUSTED_FACTOR = 1e-12, 10


class Impostors(NamedTuple):
    """Scores of pairs of different people, new to the scorer, and `[P, 2]` whose they are."""

    scores: np.ndarray
    people: np.ndarray

    @classmethod
    def among(cls, scores: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> "Impostors":
        """From a matrix with each row's and each column's person. NaN and -inf are no pairs."""
        row, column = np.nonzero((rows[:, None] != columns) & np.isfinite(scores))
        return cls(scores[row, column], np.column_stack([rows[row], columns[column]]))

    @classmethod
    def of(cls, embeddings: np.ndarray, people: np.ndarray) -> "Impostors":
        """Each pair of these unit-length rows, once."""
        is_lower = np.tri(len(people), k=-1, dtype=bool)
        return cls.among(np.where(is_lower, embeddings @ embeddings.T, np.nan), people, people)

    @classmethod
    def joined(cls, parts: Sequence["Impostors"]) -> "Impostors":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclasses.dataclass(frozen=True)
class Threshold:
    """A score that pairs of strangers exceed at no more than the stated rate.

    Attributes:
        caution: How far the score lies above the best estimate, for want of more people.
        spread: How far the impostors' tail rises per normal deviate. None takes them to lie
            around 0.
    """

    score: float
    false_accept_rate: float
    caution: float = 0.0
    spread: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.false_accept_rate < 1:
            raise ValueError("a rate lies between 0 and 1")

    def for_rate(self, rate: float) -> float:
        """For another rate, by extrapolation. A lower rate never gives a lower score."""
        change = self._rise(rate) - self.caution
        return self.score + (change if rate > self.false_accept_rate else max(change, 0))

    def at_rate(self, rate: float | None) -> "Threshold":
        """The user's rate in place of the calibrated one, with the same caution."""
        self.check_rate(rate)
        if rate is None:
            return self
        if rate < self.false_accept_rate / _TRUSTED_FACTOR:
            log.warning(
                f"A false-accept rate of {rate:g} is extrapolated far from the calibrated "
                f"{self.false_accept_rate:g}; measure it on your own people"
            )
        return Threshold(self.score + self._rise(rate), rate, self.caution, self._slope)

    @staticmethod
    def check_rate(rate: float | None) -> None:
        if rate is not None and not _LEAST_RATE <= rate <= 0.5:
            raise InputError(
                f"`false_accept_rate` must be from {_LEAST_RATE:g} to 0.5, such as 0.01 for 1%, "
                f"not {rate}"
            )

    @property
    def _slope(self) -> float:
        own = _deviate(self.false_accept_rate)
        return abs(self.score) / max(own, 1) if self.spread is None else self.spread

    def _rise(self, rate: float) -> float:
        return self._slope * (_deviate(min(rate, 0.5)) - _deviate(self.false_accept_rate))


def _deviate(rate: float) -> float:
    return -NormalDist().inv_cdf(rate)


def accept_threshold(impostor: np.ndarray, false_accept_rate: float) -> float:
    """At most this share of the impostor scores lies above the result."""
    return float(np.sort(impostor)[-1 - int(false_accept_rate * len(impostor))])


def calibrate(impostors: Impostors, rate: float) -> Threshold:
    """An upper confidence bound on the quantile. People are resampled, and not pairs: a few who
    look alike give most of the high scores."""
    from scipy import sparse, special

    scores = impostors.scores
    names, people = np.unique(impostors.people, return_inverse=True)
    first, second = people.reshape(-1, 2).T
    counts = sparse.csr_array((np.ones(len(scores)), (first, second)), shape=(len(names),) * 2)
    top = np.argsort(-scores)[: math.ceil(10 * rate * len(scores)) + 100]
    quantiles = []
    for weights in np.random.default_rng(0).exponential(size=(_RESAMPLES, len(names))):
        above = np.cumsum(weights[first[top]] * weights[second[top]]) / (weights @ counts @ weights)
        quantiles.append(scores[top[min(int(np.searchsorted(above, rate)), len(top) - 1)]])
    caution = float(special.stdtrit(len(names) - 1, _CONFIDENCE) * np.std(quantiles))
    estimate = accept_threshold(scores, rate)
    other = rate / 10 if rate / 10 * len(scores) >= _FEWEST_IN_TAIL else (1 + rate) / 2
    spread = (accept_threshold(scores, other) - estimate) / (_deviate(other) - _deviate(rate))
    return Threshold(estimate + caution, rate, caution, spread)


def calibration_folds(people: np.ndarray, seed: int) -> list[np.ndarray]:
    """For cross-fitting: masks of the rows to hold out, which leave two people or more to fit."""
    names, owners = np.unique(people, return_inverse=True)
    if len(names) < _FOLDS:
        return []
    fold = np.random.default_rng(seed).permutation(len(names))[owners] % _FOLDS
    return [fold == number for number in range(_FOLDS)]


def informative_pairs(people: np.ndarray) -> int:
    """Pairs of different people among these rows. Many more photos of the same two people say
    little more about strangers, so only a few of each count."""
    sizes = np.minimum(np.unique(people, return_counts=True)[1], _MOST_PHOTOS_COUNTED)
    return int(sizes.sum() ** 2 - np.square(sizes).sum()) // 2


def require_measurable(rate: float, pairs: int) -> None:
    if rate * pairs < 1:
        raise InputError(
            f"a false-accept rate of {rate:g} needs {math.ceil(1 / rate):,} pairs of different "
            f"people to measure, and this data gives {pairs:,}: add people, or raise "
            "`false_accept_rate`"
        )


def require_sample(people: np.ndarray, rate: float) -> None:
    """Refuse a user's sample, by each row's person, that is too small to calibrate on."""
    count, pairs = len(np.unique(people)), informative_pairs(people)
    if count < ENOUGH_PEOPLE or rate * pairs < 1:
        raise InputError(
            f"a false-accept rate of {rate:g} needs {ENOUGH_PEOPLE} people and "
            f"{math.ceil(1 / rate):,} pairs of them, and these give {count} and {pairs:,}: "
            "add people"
        )
