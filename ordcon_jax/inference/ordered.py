"""A model that estimates an ordered label, such as age."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from age_datasets import InputError
from age_datasets.photos.boxes import Box
from age_datasets.photos.probes import Photos, answered
from ordcon_jax.inference.intervals import COVERAGE
from ordcon_jax.inference.model import Model
from ordcon_jax.labels import AGE, STEP, Scale

_SNAP = 16 * STEP


class Prediction(NamedTuple):
    """`[N]` estimates with their intervals, in the labels' own unit."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A face's label with its 90% interval, or else an error. `box` is in pixels."""

    file: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    box: Box | None = None
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class AgeEstimate:
    """An `Estimate` of apparent age."""

    file: str
    age: float | None = None
    low: float | None = None
    high: float | None = None
    box: Box | None = None
    error: str | None = None


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrderedModel(Model):
    """What `fit` returns.

    Attributes:
        grades: The distinct labels, where they are few. An answer that is one of them is exact.
    """

    scale: Scale
    grades: tuple[float, ...] = ()

    task = "ordered"

    def predict(self, inputs: Any, coverage: float = COVERAGE) -> Prediction:
        """Estimate the label of rows like those that `fit` took. It looks for no faces.

        Args:
            coverage: The share of such rows whose label lies inside the interval, within each
                band of the true label. Where validation was too small to promise that, the
                interval widens, up to the label's whole range.

        Returns:
            `[N]` float64 arrays, or dates if the labels were.
        """
        self.require_coverage(coverage)
        answer = self.estimate(self.encode(self.read(inputs)), coverage)
        if not self.label.dates:
            return answer
        with np.errstate(invalid="ignore"):
            ticks = np.round(answer.value), np.floor(answer.low), np.ceil(answer.high)
            return Prediction(*(part.astype(np.int64).astype(self.label.dates) for part in ticks))

    def predict_photos(
        self, photos: Photos, *, aligned: bool = False, every_face: bool = True
    ) -> list[Estimate]:
        """Find the faces in photos, and estimate the label of each.

        Returns:
            One estimate per face, each photo's dominant face first, or one error for the photo.
        """
        return list(self.predict_lazily(photos, aligned=aligned, every_face=every_face))

    def predict_lazily(
        self, photos: Photos, *, aligned: bool = False, every_face: bool = True
    ) -> Iterator[Estimate]:
        """`predict_photos`' estimates as they come, in memory that does not grow with them."""

        def answers(crops: np.ndarray) -> list[list[float]]:
            return np.transpose(self.estimate(self.encode(self.read(crops)))).tolist()

        return (
            Estimate(probe.file, *answer or (), box=probe.box, error=probe.error)  # type: ignore[misc,arg-type]
            for probe, answer in answered(self.probes(photos, aligned, every_face), answers)
        )

    def predict_age(
        self, photos: Photos, *, aligned: bool = False, every_face: bool = True
    ) -> list[AgeEstimate]:
        """`predict_photos`, for a model of age.

        Returns:
            The same, with `age` in place of `value`.
        """
        if self.label != AGE:
            raise InputError(
                f"this model estimates {self.label.name}, not age in faces: use predict"
            )
        estimates = self.predict_photos(photos, aligned=aligned, every_face=every_face)
        return [AgeEstimate(*vars(estimate).values()) for estimate in estimates]

    @property
    def baseline(self) -> float:
        """The training median: the best answer that ignores the input."""
        return self.details.data.label_median or 0.0

    @property
    def answer_names(self) -> tuple[str, str, str]:
        """Those of an export's outputs."""
        return "age" if self.label == AGE else "value", "low", "high"

    @abc.abstractmethod
    def require_coverage(self, coverage: float) -> None:
        """Refuse one that it has no interval for."""

    @abc.abstractmethod
    def estimate(self, features: dict[str, Any], coverage: float = COVERAGE) -> Prediction:
        """From what `encode` gave."""

    def _snapped(self, labels: np.ndarray, learned: np.ndarray) -> np.ndarray:
        if not self.grades:
            return labels
        grades = np.array(self.grades)
        places = self.scale.learned(grades)
        nearest = np.searchsorted((places[1:] + places[:-1]) / 2, learned)
        return np.where(np.abs(places[nearest] - learned) < _SNAP, grades[nearest], labels)
