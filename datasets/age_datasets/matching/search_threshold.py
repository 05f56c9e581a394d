"""The scores above which a search of a gallery names somebody."""

import numpy as np

from age_datasets.matching.thresholds import Threshold

_COHORT = 5
_FEWEST_TO_NORMALISE = 10
# The more people a gallery has to calibrate itself on, the lower its floor: by people, the floor's
# rate per pair as a multiple of the model's.
_FLOOR_RATES = {False: ((30, 50, 100), (1 / 30, 1 / 20, 1)), True: ((30, 50, 100), (1 / 2, 1, 3))}
_STRETCH = 0.35


class SearchThreshold:
    """The scores at which a search of one gallery names a stranger at about the stated rate.

    Some people and some probes resemble many others. A pair's score is therefore taken over the
    mean of its two cohorts: the person's nearest strangers, and the probe's runners-up. The gallery
    then shows how far the best stranger rises above that. The pair's threshold, raised for the
    gallery's size, is a floor, and is all that a gallery of a few people has.

    Args:
        own: `[photos, people]` scores of enrolled photos, each as a probe, with NaN for its own
            person and for whoever holds a copy of it.
        owners: The person of each of those photos.
        photos: How many the gallery has.
        saturating: The scores are an SVM's margins, which level off among close matches. They are
            stretched there, and may fall a little below the pair's threshold in a large gallery.
    """

    def __init__(
        self,
        pair: Threshold,
        own: np.ndarray,
        owners: np.ndarray,
        photos: int,
        saturating: bool = False,
    ) -> None:
        rate, people = pair.false_accept_rate, own.shape[1]
        own = np.where(np.isnan(own), -np.inf, own)
        self._saturating, self._cohorts = saturating, None
        if np.median(np.isfinite(own).sum(-1)) + 1 < _FEWEST_TO_NORMALISE:
            self._floor = max(pair.for_rate(rate / photos), float(own.max()))
            return
        self._floor = pair.for_rate(rate * np.interp(people, *_FLOOR_RATES[saturating]))
        scored = np.isfinite(own).any(-1)
        own = self._stretched(own[scored])
        owners = np.unique(owners[scored], return_inverse=True)[1]
        by_person = np.full((owners.max() + 1, people), -np.inf, np.float32)
        np.maximum.at(by_person, owners, own)
        self._cohorts = _cohort(by_person.T)
        # A stranger is in nobody's cohort, so neither is a photo's own person while it plays one.
        leads = (own - (_cohorts_without(by_person)[owners] + _cohort(own)[:, None]) / 2).max(-1)
        self._lead = _gumbel_quantile(leads, rate)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Each person's threshold, for a probe that has these scores."""
        if self._cohorts is None:
            return np.full(len(scores), self._floor)
        limits = (self._cohorts + _cohort(self._stretched(scores)[None])) / 2 + self._lead
        if self._saturating:
            limits = np.log(np.maximum(limits, 1e-30)) / _STRETCH
        return np.maximum(limits, self._floor)

    def _stretched(self, scores: np.ndarray) -> np.ndarray:
        if not self._saturating:
            return scores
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
