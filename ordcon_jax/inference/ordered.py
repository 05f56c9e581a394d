"""A model that estimates an ordered label, such as age."""

import dataclasses
import itertools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from age_datasets import InputError
from age_datasets.errors import require
from age_datasets.photos.detection import Box
from age_datasets.photos.probes import Photos
from age_datasets.results import Json, as_json
from age_datasets.storage.formats import Arrays
from age_datasets.storage.records import checked
from ordcon_jax.inference.intervals import COVERAGE, Intervals, Reading
from ordcon_jax.inference.model import Model
from ordcon_jax.labels import AGE, STEP, Label, Scale
from ordcon_jax.models.encoder import Features
from ordcon_jax.models.heads import HEADS, Readout

_PROBES_AT_A_TIME = 256
_DECADE = 10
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


@dataclasses.dataclass(frozen=True)
class _Stored:
    head: str
    scale: Scale
    power: float | None
    origin: float
    only_coverage: float | None
    band_rows: tuple[int, ...]
    band_edges: tuple[float, ...] = ()
    flattered: bool = True
    grades: tuple[float, ...] = ()


def read_out(readout: Readout, features: np.ndarray) -> Reading:
    return Reading(*jax.tree.map(lambda part: np.asarray(part, np.float64), readout(features)))


def fit_intervals(
    reading: Reading, labels: np.ndarray, label: Label, scale: Scale, origin: float, flattered: bool
) -> Intervals:
    band_width = _DECADE if label == AGE else None
    return Intervals.calibrate(reading, scale.learned(labels), origin, band_width, flattered)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrderedModel(Model):
    """What `fit` returns.

    Attributes:
        grades: The distinct labels, where they are few. An answer that is one of them is exact.
    """

    scale: Scale
    readout: Readout
    intervals: Intervals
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
        self.intervals.factors(coverage)  # it refuses a coverage before any work is done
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
        probes = iter(self.probes(photos, aligned, every_face))
        estimates = []
        while batch := list(itertools.islice(probes, _PROBES_AT_A_TIME)):
            crops = [probe.crop for probe in batch if probe.crop is not None]
            columns = self.estimate(self.encode(self.read(crops))) if crops else ()
            answers = zip(*columns, strict=True)
            for probe in batch:
                value, low, high = (None,) * 3 if probe.error else map(float, next(answers))
                estimates.append(Estimate(probe.file, value, low, high, probe.box, probe.error))
        return estimates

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

    def estimate(self, features: Features, coverage: float = COVERAGE) -> Prediction:
        reading = read_out(self.readout, features["ordered"])
        with np.errstate(over="ignore"):
            ends = self.intervals(reading, coverage)
            return Prediction(*map(self._snapped, (reading.estimates, *ends)))

    def calibrated(self, features: Features, labels: np.ndarray) -> Self:
        """With intervals from these rows, which had no part in training or choosing it."""
        reading = read_out(self.readout, features["ordered"])
        fitted = fit_intervals(
            reading, labels, self.label, self.scale, self.intervals.origin, False
        )
        return dataclasses.replace(self, intervals=fitted)

    def embedding(self, features: Features) -> Any:
        return features["ordered"]

    def outputs(self, features: Features) -> dict[str, Any]:
        with jax.enable_x64(False):
            reading = Reading(*self.readout(features["ordered"]))
        kind = jnp.float64 if self.scale.needs_64_bits else jnp.float32
        reading = jax.tree.map(lambda part: part.astype(kind), reading)
        answers = map(self._original, (reading.estimates, *self.intervals(reading)))
        names = "age" if self.label == AGE else "value", "low", "high"
        return dict(zip(names, answers, strict=True)) | super().outputs(features)

    def tolerances(self, outputs: dict[str, np.ndarray]) -> dict[str, Any]:
        return dict.fromkeys(outputs, self.scale.yardstick) | super().tolerances(outputs)

    @property
    def needs_64_bits(self) -> bool:
        return super().needs_64_bits or self.scale.needs_64_bits

    def own_parts(self) -> tuple[Json, Arrays]:
        readout, intervals = self.readout, self.intervals
        widths = intervals.power, intervals.origin, intervals.only
        bands = intervals.counts, intervals.edges, intervals.flattered
        stored = _Stored(readout.head.name, self.scale, *widths, *bands, self.grades)
        return {"estimator": as_json(stored)}, {
            "head": readout.variables,
            "label_values": readout.label_values,
            "interval_factors": intervals.scores,
        }

    @classmethod
    def with_parts(cls, saved: Json, arrays: Arrays, **common: Any) -> Self:
        stored = checked(_Stored, saved["estimator"])
        scores, bands = arrays["interval_factors"], (stored.band_rows, stored.band_edges)
        require(0 <= (stored.power or 0) <= 1 and (scores >= 0).all())
        return cls(
            scale=stored.scale,
            readout=Readout(HEADS[stored.head], arrays.get("head", {}), arrays["label_values"]),
            intervals=Intervals(
                scores, *bands, stored.power, stored.origin, stored.flattered, stored.only_coverage
            ),
            grades=stored.grades,
            **common,
        )

    def _original(self, learned: Any) -> Any:
        return self.scale.original(learned).clip(*self.label.bounds)

    def _snapped(self, learned: np.ndarray) -> np.ndarray:
        labels = self._original(learned)
        if not self.grades:
            return labels
        grades = np.array(self.grades)
        places = self.scale.learned(grades)
        nearest = np.searchsorted((places[1:] + places[:-1]) / 2, learned)
        return np.where(np.abs(places[nearest] - learned) < _SNAP, grades[nearest], labels)
