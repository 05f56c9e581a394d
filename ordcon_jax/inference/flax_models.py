"""Models on their Flax networks: what training gives, and what bundles hold."""

import abc
import dataclasses
import functools
import os
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from age_datasets.errors import require
from age_datasets.matching.thresholds import Threshold
from age_datasets.metrics.recognition import unit_rows
from age_datasets.results import Json, as_json
from age_datasets.storage.formats import Arrays
from age_datasets.storage.records import array_checksums, checked, checksum
from ordcon_jax.inference.card import model_card
from ordcon_jax.inference.encoding import encode, infer
from ordcon_jax.inference.identity import IdentityModel
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.inference.intervals import COVERAGE, Intervals, Reading
from ordcon_jax.inference.model import Model
from ordcon_jax.inference.ordered import OrderedModel, Prediction
from ordcon_jax.labels import AGE, Label, Scale
from ordcon_jax.losses.geometry import unit
from ordcon_jax.models.encoder import Encoder, Features
from ordcon_jax.models.heads import HEADS, Readout
from ordcon_jax.trunks.base import Variables

_DECADE = 10


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FlaxModel(Model):
    """A model that can be trained further, calibrated and exported."""

    variables: Variables

    def export(self, path: str | os.PathLike[str], format: str) -> float:
        from ordcon_jax.inference.export import export

        return export(self, format, path)

    @property
    def card(self) -> str:
        return model_card(self)

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.trunk, self.architecture)

    def measured_as(self, result: Json) -> Self:
        return dataclasses.replace(self, details=dataclasses.replace(self.details, measured=result))

    def encode(self, inputs: Inputs, rows: np.ndarray | None = None) -> Features:
        return encode(self.encoder, self.variables, inputs, rows)

    def infer(self, rows: Any) -> Features:
        """`encode` for one batch, in JAX, of rows that the intake has converted."""
        return infer(self.encoder, self.variables, rows)

    def outputs(self, features: Features) -> dict[str, Any]:
        """What exports give, in JAX."""
        return {"embedding": self.embedding(features)}

    def tolerances(self, outputs: dict[str, np.ndarray]) -> dict[str, Any]:
        """For each of the `outputs`, the unit in which an export's difference counts."""
        return {"embedding": max(np.abs(outputs["embedding"]).max(), 1)}

    @property
    def needs_64_bits(self) -> bool:
        return self.intake.needs_64_bits

    @abc.abstractmethod
    def own_parts(self) -> tuple[Json, Arrays]:
        """What a bundle stores of this kind of model alone."""

    @classmethod
    @abc.abstractmethod
    def with_parts(cls, saved: Json, arrays: Arrays, **common: Any) -> Self:
        """The model that gave these `own_parts`."""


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
class FlaxOrdered(OrderedModel, FlaxModel):
    readout: Readout
    intervals: Intervals

    def require_coverage(self, coverage: float) -> None:
        self.intervals.factors(coverage)

    def estimate(self, features: Features, coverage: float = COVERAGE) -> Prediction:
        reading = read_out(self.readout, features["ordered"])
        with np.errstate(over="ignore"):
            answers = reading.estimates, *self.intervals(reading, coverage)
            return Prediction(*(self._snapped(self._original(one), one) for one in answers))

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
        return dict(zip(self.answer_names, answers, strict=True)) | super().outputs(features)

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


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FlaxIdentity(IdentityModel, FlaxModel):
    @functools.cached_property
    def fingerprint(self) -> str:
        plan, intake = self.architecture, self.intake
        reading = [self.framing and self.framing.marks, plan.input_shape, plan.mirror]
        arrays = jax.tree.leaves([self.variables, self.trunk.own_arrays])
        return checksum([reading, array_checksums([*arrays, intake.centre, intake.spread])])

    def embedding(self, features: Features) -> Any:
        identity = features["identity"]
        return unit_rows(identity) if isinstance(identity, np.ndarray) else unit(identity)

    def own_parts(self) -> tuple[Json, Arrays]:
        return {"threshold": as_json(self.threshold)}, {}

    @classmethod
    def with_parts(cls, saved: Json, arrays: Arrays, **common: Any) -> Self:
        return cls(threshold=checked(Threshold, saved["threshold"]), **common)
