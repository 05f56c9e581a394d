"""90% age intervals by split conformal prediction."""

import dataclasses
import math
from typing import Any

import numpy as np

from age_datasets.faces import MAX_AGE

COVERAGE = 0.9
_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclasses.dataclass(frozen=True)
class Intervals:
    """An estimate is given `factor * (1 + estimate) ** power` years on either side."""

    factor: float
    power: float

    def __call__(self, estimates: Any) -> tuple[Any, Any]:
        """The lower and upper ends, for NumPy or JAX arrays."""
        margin = self.factor * (1 + estimates) ** self.power
        return (estimates - margin).clip(0, MAX_AGE), (estimates + margin).clip(0, MAX_AGE)


def calibrate_intervals(estimates: np.ndarray, ages: np.ndarray) -> Intervals:
    """Fit to people the model was not trained on. Under nine images, an interval is all ages."""
    rank = math.ceil(COVERAGE * (len(ages) + 1))
    if rank > len(ages):
        return Intervals(MAX_AGE, 0.0)
    errors = np.abs(estimates - ages)

    # The power is the likeliest under Laplace errors. That uses every error; choosing the
    # narrowest interval would fit the few largest, and cost coverage.
    def misfit(power: float) -> float:
        scales = (1 + estimates) ** power
        return float(np.mean(errors / scales) * np.exp(np.mean(np.log(scales))))

    power = min(_POWERS, key=misfit)
    return Intervals(float(np.sort(errors / (1 + estimates) ** power)[rank - 1]), power)
