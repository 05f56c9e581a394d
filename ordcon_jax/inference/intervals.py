"""Intervals by label-conditional conformal prediction, on a label's learned scale.

One width for each estimate cannot cover a 61-year-old who was taken for 20. So each band of the
true label gets its own factor, and a label is inside if it is within its own band's reach.
"""

import dataclasses
import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from age_datasets import InputError
from ordcon_jax.labels import STEP

COVERAGE = 0.9

_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0)
_EVEN_BANDS = 6
_FEWEST_IN_A_BAND, _FEWEST_AT_AN_END = 9, 3


class Reading(NamedTuple):
    """`[N]` estimates and, if they are a distribution's, `[2, N]`: its spread below and above."""

    estimates: Any
    spreads: Any = None


@dataclasses.dataclass(frozen=True, eq=False)
class Intervals:
    """A row's score is its error over its size: the spread of its distribution on that side or,
    without one, `(1 + estimate - origin) ** power`.

    Attributes:
        scores: Of the calibration rows, band by band, and ascending within each.
        counts: The rows in each band.
        edges: Where each band but the first begins.
        power: None if the sizes are spreads.
        flattered: The rows also chose the model.
        only: The coverage of a model that was stored with the factor of no other.
    """

    scores: np.ndarray
    counts: tuple[int, ...]
    edges: tuple[float, ...] = ()
    power: float | None = None
    origin: float = 0.0
    flattered: bool = True
    only: float | None = None

    @classmethod
    def calibrate(
        cls,
        reading: Reading,
        truth: np.ndarray,
        origin: float = 0.0,
        band_width: float | None = None,
        flattered: bool = True,
    ) -> "Intervals":
        """From rows that the model was not trained on. No estimate may lie below `origin`.

        Args:
            band_width: Bands begin at its multiples. None cuts the labels' range evenly.
        """
        # Grades lie on their interval's very ends, where rounding must not put them outside.
        errors = np.abs(reading.estimates - truth) + 2 * STEP
        power = None
        if reading.spreads is None:
            power = _likeliest_power(errors, 1 + np.maximum(reading.estimates - origin, 0))
        below, above = _sizes(reading, power, origin)
        scores = errors / np.where(truth < reading.estimates, below, above)
        edges = _band_edges(truth, band_width)
        bands = np.searchsorted(edges, truth, "right")
        counts = tuple(np.bincount(bands).tolist())
        return cls(scores[np.lexsort((scores, bands))], counts, edges, power, origin, flattered)

    def __call__(self, reading: Reading, coverage: float = COVERAGE) -> tuple[Any, Any]:
        """The lower and upper ends, for NumPy or JAX arrays."""
        low = high = estimates = reading.estimates
        numpy, (below, above) = low.__array_namespace__(), _sizes(reading, self.power, self.origin)
        starts, ends = (-math.inf, *self.edges), (*self.edges, math.inf)
        for factor, start, end in zip(self.factors(coverage), starts, ends, strict=True):
            least = numpy.maximum(estimates - factor * below, start)
            most = numpy.minimum(estimates + factor * above, end)
            low = numpy.where(least <= most, numpy.minimum(low, least), low)
            high = numpy.where(least <= most, numpy.maximum(high, most), high)
        return low, high

    def factors(self, coverage: float) -> list[float]:
        """Each band's. They are infinite where all rows together are too few for that promise."""
        if not 0 < coverage < 1:
            raise InputError(f"`coverage` must be above 0 and below 1, such as 0.9, not {coverage}")
        if self.only is not None:
            if math.isclose(coverage, self.only):
                return self.scores.tolist()
            raise InputError(
                f"this model was stored with `coverage={self.only}` alone: use that, or give it "
                "to ordcon calibrate"
            )
        if _rank(coverage, len(self.scores)) > len(self.scores):
            return [math.inf] * len(self.counts)
        bands = np.split(self.scores, np.cumsum(self.counts)[:-1])
        own = [self._quantile(scores, coverage) for scores in bands]
        # A few rows may all have been lucky, so such a band reaches no less far than those by it.
        return [
            own[band] if _rank(coverage, count) <= count else max(own[max(band - 1, 0) : band + 2])
            for band, count in enumerate(self.counts)
        ]

    def _quantile(self, scores: np.ndarray, coverage: float) -> float:
        count = len(scores)
        if (rank := _rank(coverage, count)) > count:  # go beyond the largest, as normal errors do
            return float(scores[-1]) * _deviate(coverage) / _deviate(count / (count + 1))
        half_an_error = round(math.sqrt(count * coverage * (1 - coverage)) / 2)
        return float(scores[min(rank + self.flattered * half_an_error, count) - 1])


def _rank(coverage: float, count: int) -> int:
    return math.ceil(round(coverage * (count + 1), 9))


def _deviate(coverage: float) -> float:
    return NormalDist().inv_cdf((1 + coverage) / 2)


def _sizes(reading: Reading, power: float | None, origin: float) -> tuple[Any, Any]:
    if power is None:
        return reading.spreads[0], reading.spreads[1]
    size = (1 + (reading.estimates - origin).clip(0)) ** power
    return size, size


def _likeliest_power(errors: np.ndarray, sizes: np.ndarray) -> float:
    """Under Laplace errors. That uses every error; choosing the narrowest interval would fit the
    few largest, and cost coverage."""

    def misfit(power: float) -> float:
        return float(np.mean(errors / sizes**power) * np.exp(power * np.mean(np.log(sizes))))

    return min(_POWERS, key=misfit)


def _band_edges(truth: np.ndarray, width: float | None) -> tuple[float, ...]:
    """Sparse bands are joined, from the fullest outwards. What is left at an end stays apart if it
    can, since among a full band's rows its few would count for nothing."""
    fewest, at_an_end = float(_FEWEST_IN_A_BAND), float(_FEWEST_AT_AN_END)
    if width:
        cuts = width * np.arange(truth.min() // width + 1, truth.max() // width + 1)
    else:  # half a step off the labels' grid, where rounding moves no label across
        even = np.linspace(truth.min(), truth.max(), _EVEN_BANDS + 1)[1:-1]
        cuts = np.unique(np.round(even / STEP) - 0.5) * STEP
        # Nothing foretells the rarest labels, so covering them would take the whole range.
        fewest, at_an_end = max(fewest, len(truth) / 10), max(at_an_end, len(truth) / 20)
    counts = np.bincount(np.searchsorted(cuts, truth, "right"), minlength=len(cuts) + 1)
    fullest = int(counts.argmax())
    kept = []
    for outwards in (range(fullest - 1, -1, -1), range(fullest + 1, len(counts))):
        gathered = counts[fullest]
        for band in outwards:
            rest = counts[band:].sum() if band > fullest else counts[: band + 1].sum()
            if gathered >= fewest and rest >= at_an_end:
                kept.append(cuts[band - (band > fullest)])
                gathered = 0
            gathered += counts[band]
    return tuple(sorted(map(float, kept)))
