"""What is learned: a label's name, unit, range, grouping and scale. Age is one instance."""

import dataclasses
import statistics
from typing import Any, Literal

import numpy as np

from age_datasets import InputError
from age_datasets.faces import MAX_AGE
from ordcon_jax.registry import Registry

Curve = Literal["linear", "root", "log"]

# A fitted scale gives labels the spread of ages in years, for which the objectives are tuned.
_SPREAD = 15 * statistics.NormalDist().inv_cdf(0.75)
# Rounding to this step hides the last bits, in which moved and scaled labels differ.
STEP = 2.0**-12
_REACH = 60.0  # four standard deviations
_FORWARD: dict[Curve, Any] = {"linear": np.positive, "root": np.sqrt, "log": np.log}


@dataclasses.dataclass(frozen=True)
class Scale:
    """A network learns `(curve(label) - origin) / unit`, which is computed in float64.

    Beyond `reach`, that is compressed logarithmically, so that float32 holds outliers too.
    """

    origin: float = 0.0
    unit: float = 1.0
    curve: Curve = "linear"
    reach: float | None = None

    @classmethod
    def fit(cls, labels: np.ndarray, curve: Curve) -> "Scale":
        """By medians, so that outliers leave the other labels apart."""
        curved = _FORWARD[curve](labels)
        origin = float(np.quantile(curved, 0.5, method="lower"))
        typical = float(np.median(np.abs(curved[curved != origin] - origin)))
        return cls(origin, typical / _SPREAD, curve, _REACH)

    @property
    def needs_64_bits(self) -> bool:
        return abs(self.origin) > 1e4 * self.unit or not 1e-20 < self.unit < 1e20

    @property
    def yardstick(self) -> float:
        """A size against which to judge small differences: the labels' spread, or a fixed unit."""
        ends = self.original(np.array([0, _SPREAD if self.reach else 1]))
        return float(ends[1] - ends[0])

    def learned(self, labels: np.ndarray) -> np.ndarray:
        scaled = (_FORWARD[self.curve](labels) - self.origin) / self.unit
        if self.reach:
            return np.round(self.reach * np.arcsinh(scaled / self.reach) / STEP) * STEP
        return scaled

    def original(self, learned: Any) -> Any:
        """For NumPy or JAX arrays, in their own precision."""
        numpy = learned.__array_namespace__()
        scaled = self.reach * numpy.sinh(learned / self.reach) if self.reach else learned
        curved = scaled * self.unit + self.origin
        if self.curve == "log":
            return numpy.exp(curved)
        return numpy.square(numpy.maximum(curved, 0)) if self.curve == "root" else curved


@dataclasses.dataclass(frozen=True)
class Label:
    """An ordered label.

    Attributes:
        name: What results, cards and messages call it.
        unit: Such as "years".
        low: The least that it can be. Intervals end there, and a lower label is refused.
        high: The most that it can be.
        group_width: The span of labels that share a proxy. None gives each distinct label its
            own, or groups them where they are many.
        curve: Learn the label itself, its square root or its logarithm.
        scale: Fixes the scale on which it is learned. None fits it to the training labels.
        tolerance: The error that still counts as right, for the cumulative score.
        is_visual: Whether the label may show in an image's colours, size or handedness. Unless
            that is ruled out, augmentation leaves those alone.
        dates: The NumPy type of labels that are dates or durations. They count in its unit.
    """

    name: str = "label"
    unit: str = ""
    low: float | None = None
    high: float | None = None
    group_width: float | None = None
    curve: Curve = "linear"
    scale: Scale | None = None
    tolerance: float | None = None
    is_visual: bool = True
    dates: str | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    @property
    def defaults(self) -> dict[str, Any]:
        """The settings that suit it, beneath those of any preset."""
        unchanged = {"crop_jitter": 0, "colour_jitter": 0, "grey_probability": 0, "mirror": False}
        untuned = {"objective": "ordcon-distribution", "validations": 5}
        return (unchanged if self.is_visual else {}) | ({} if self == AGE else untuned)

    def check(self, labels: np.ndarray) -> None:
        """Raise `InputError` unless every label is possible."""
        low, high = self.bounds
        with np.errstate(all="ignore"):
            curved = _FORWARD[self.scale.curve if self.scale else self.curve](labels)
        rules = {
            "finite": np.isfinite(labels),
            f"from {low:g} to {high:g}": (low <= labels) & (labels <= high),
            f"fit to take its {self.curve} of": np.isfinite(curved),
        }
        for rule, holds in rules.items():
            if not holds.all():
                row = holds.argmin()
                shown = "NaN" if np.isnan(labels[row]) else f"{labels[row]:g}"
                raise InputError(
                    f"every {self.name} must be {rule}, and row {row} has {shown}: "
                    "mend or remove such rows"
                )

    def scale_for(self, labels: np.ndarray) -> Scale:
        return self.scale or Scale.fit(labels, self.curve)


AGE = Label("age", "years", 0, MAX_AGE, group_width=1, scale=Scale(), tolerance=5, is_visual=False)

LABELS = Registry[Label]("label", {"age": f"{__name__}:AGE"})


def label_named(name: str) -> Label:
    """The registered label of that name, or else one of which nothing is known."""
    return LABELS[name] if name in LABELS else Label(name)
