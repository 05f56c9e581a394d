"""The scores above which a search of a gallery names somebody."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from age_datasets.matching.thresholds import Threshold

_COHORT = 5
_FEWEST_TO_NORMALISE = 10
# The more people a gallery has to calibrate itself on, the lower its floor: by people, the floor's
# rate per pair as a multiple of the model's.
_FLOOR_RATES = {False: ((30, 50, 100), (1 / 30, 1 / 20, 1)), True: ((30, 50, 100), (1 / 2, 1, 3))}
_STRETCH = 0.35
_MOST_SCORES, _FEWEST_PHOTOS = 2**23, 200


class Strangers(NamedTuple):
    """How enrolled photos score against the other people, which holds for any rate.

    Attributes:
        highest: `[1]`, of all those scores.
        cohorts: Each person's. Empty for a gallery of a few people, as `leads` is.
        leads: Each photo's greatest rise above the cohorts.
    """

    highest: np.ndarray
    cohorts: np.ndarray
    leads: np.ndarray

    @classmethod
    def among(
        cls,
        owners: np.ndarray,
        digests: np.ndarray,
        score: Callable[[np.ndarray], np.ndarray],
        saturating: bool,
    ) -> "Strangers":
        """From a sample of the photos, so that the time grows only as the gallery does.

        Args:
            score: Takes rows of the gallery as probes, and gives a column per person.
        """
        images = np.unique(digests, return_inverse=True)[1]
        most = max(_MOST_SCORES // len(owners), _FEWEST_PHOTOS)
        rows = np.sort(np.random.default_rng(0).permutation(len(owners))[:most])
        own = np.array(score(rows), np.float32)
        probes, copies = np.nonzero(images[rows, None] == images)
        own[probes, owners[copies]] = -np.inf  # its own person, and whoever holds a copy
        highest, is_scored = np.array([own.max()]), np.isfinite(own)
        if np.median(is_scored.sum(-1)) + 1 < _FEWEST_TO_NORMALISE:
            return cls(highest, np.zeros(0), np.zeros(0))
        scored = is_scored.any(-1)
        own = _stretched(own[scored]) if saturating else own[scored]
        sampled = np.unique(owners[rows][scored], return_inverse=True)[1]
        by_person = np.full((sampled.max() + 1, own.shape[1]), -np.inf, np.float32)
        for person, scores in zip(sampled, own, strict=True):
            np.maximum(by_person[person], scores, out=by_person[person])
        # A stranger is in nobody's cohort, so neither is a photo's own person while it plays one.
        leads = (own - (_cohorts_without(by_person)[sampled] + _cohort(own)[:, None]) / 2).max(-1)
        return cls(highest, _cohort(by_person.T), leads)


class SearchThreshold:
    """The scores at which a search of one gallery names a stranger at about the stated rate.

    Some people and some probes resemble many others. A pair's score is therefore taken over the
    mean of its two cohorts: the person's nearest strangers, and the probe's runners-up. The gallery
    then shows how far the best stranger rises above that. The pair's threshold, raised for the
    gallery's size, is a floor, and is all that a gallery of a few people has.

    Args:
        sizes: How many photos each person has.
        saturating: The scores are an SVM's margins, which level off among close matches. They are
            stretched there, and may fall a little below the pair's threshold in a large gallery.
    """

    def __init__(
        self, pair: Threshold, strangers: Strangers, sizes: np.ndarray, saturating: bool
    ) -> None:
        rate, self._saturating, self._cohorts = (
            pair.false_accept_rate,
            saturating,
            strangers.cohorts,
        )
        if len(self._cohorts):
            self._floor = pair.for_rate(rate * np.interp(len(sizes), *_FLOOR_RATES[saturating]))
            self._lead = _gumbel_quantile(strangers.leads, rate)
        else:
            self._floor = max(pair.for_rate(rate / sizes.sum()), strangers.highest.item())

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Each person's threshold, for a probe that has these scores."""
        if not len(self._cohorts):
            return np.full(len(scores), self._floor)
        own = _stretched(scores) if self._saturating else scores
        limits = (self._cohorts + _cohort(own[None])) / 2 + self._lead
        if self._saturating:
            limits = np.log(np.maximum(limits, 1e-30)) / _STRETCH
        return np.maximum(limits, self._floor)


def _stretched(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(scores), np.exp(_STRETCH * scores), -np.inf)


def _cohort(scores: np.ndarray) -> np.ndarray:
    """Each row's mean of the scores just below its best, which may be a true match."""
    nearest = np.sort(scores, axis=-1)[:, -1 - _COHORT : -1]
    is_scored = np.isfinite(nearest)
    return nearest.sum(-1, where=is_scored) / np.maximum(is_scored.sum(-1), 1)


def _cohorts_without(scores: np.ndarray) -> np.ndarray:
    """For each entry, its column's `_cohort` were its row not there."""
    scores = np.maximum(scores, scores[np.isfinite(scores)].min())
    top = np.sort(scores, axis=0)[-2 - _COHORT :]
    best = np.where(scores < top[-1], top[-1], top[-2])
    return (top.sum(0) - np.maximum(scores, top[0]) - best) / max(len(top) - 2, 1)


def _gumbel_quantile(maxima: np.ndarray, rate: float) -> float:
    """Fitted to two lower quantiles: the very highest rest on a pair or two, who may be twins."""
    shares = np.array([0.5, max(0.9, 1 - 20 / len(maxima)), 1 - rate])
    reduced = -np.log(-np.log(shares))
    median, high = np.quantile(maxima, shares[:2])
    return float(median + (high - median) * (reduced[2] - reduced[0]) / (reduced[1] - reduced[0]))
