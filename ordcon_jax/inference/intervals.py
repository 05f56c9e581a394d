"""Intervals by split conformal prediction, on a label's learned scale."""

import dataclasses
import math
from typing import Any

import numpy as np

from age_datasets import InputError
from ordcon_jax.labels import STEP

COVERAGE = 0.9
_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclasses.dataclass(frozen=True, eq=False)
class Intervals:
    """An estimate is given `factor * (1 + estimate - origin) ** power` on either side.

    Attributes:
        factors: Ascending: what each validation row would have needed.
        only: The coverage of a model that was stored with the factor of no other.
    """

    factors: np.ndarray
    power: float
    origin: float
    only: float | None = None

    @classmethod
    def calibrate(cls, estimates: np.ndarray, truth: np.ndarray, origin: float) -> "Intervals":
        """From rows that the model was not trained on. No estimate may lie below `origin`."""
        # Grades lie on their interval's very ends, where rounding must not put them outside.
        errors = np.abs(estimates - truth) + 2 * STEP
        sizes = 1 + np.maximum(estimates.astype(np.float64) - origin, 0)

        # The power is the likeliest under Laplace errors. That uses every error; choosing the
        # narrowest interval would fit the few largest, and cost coverage.
        def misfit(power: float) -> float:
            return float(np.mean(errors / sizes**power) * np.exp(power * np.mean(np.log(sizes))))

        power = min(_POWERS, key=misfit)
        return cls(np.sort(errors / sizes**power), power, origin)

    def __call__(self, estimates: Any, coverage: float = COVERAGE) -> tuple[Any, Any]:
        """The lower and upper ends, for NumPy or JAX arrays."""
        sizes = 1 + (estimates - self.origin).clip(0)
        margin = self._factor(coverage) * sizes**self.power
        return estimates - margin, estimates + margin

    def _factor(self, coverage: float) -> float:
        """Infinite where the validation rows are too few to promise that much."""
        if not 0 < coverage < 1:
            raise InputError(f"`coverage` must be above 0 and below 1, such as 0.9, not {coverage}")
        if self.only is None:
            count = len(self.factors)
            rank = math.ceil(round(coverage * (count + 1), 9))
            # These rows also chose the model, which flatters it: go half a standard error further.
            cautious = min(rank + round(math.sqrt(count * coverage * (1 - coverage)) / 2), count)
            return float(self.factors[cautious - 1]) if rank <= count else math.inf
        if not math.isclose(coverage, self.only):
            raise InputError(
                f"this model was stored with `coverage={self.only}` alone: use that, or train again"
            )
        return float(self.factors[0])
