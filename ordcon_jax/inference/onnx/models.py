"""Models on ONNX Runtime, which never import JAX."""

import dataclasses
import math
import os
from typing import Any

import numpy as np

from age_datasets import InputError
from age_datasets.errors import parsing, require
from age_datasets.threads import cores, in_threads
from ordcon_jax.inference.identity import IdentityModel
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.inference.intervals import COVERAGE
from ordcon_jax.inference.model import Model
from ordcon_jax.inference.onnx.file import open_export
from ordcon_jax.inference.ordered import OrderedModel, Prediction
from ordcon_jax.trunks import TRUNKS
from ordcon_jax.trunks.base import Takes, Trunk

Outputs = dict[str, np.ndarray]

# At a time on each core. One image's activations stay in its cache, but a transformer's weights
# are larger still, and two images share their reading.
_IMAGES, _TRANSFORMER_IMAGES, _VECTORS = 1, 2, 1024
_TYPES = {"float": "float32", "double": "float64"}
_ONLY_ANSWERS = "an ONNX export can only answer: give the run or the bundle that it came from"


@dataclasses.dataclass(frozen=True, eq=False)
class _InGraph(Trunk):
    """A trunk of which the graph holds everything."""

    takes: Takes  # type: ignore[misc]

    def build(self, *_: Any) -> Any:  # type: ignore[override]
        raise InputError(_ONLY_ANSWERS)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OnnxModel(Model):
    session: Any
    stored_card: str

    resizes = False

    @property
    def card(self) -> str:
        return self.stored_card

    def export(self, path: str | os.PathLike[str], format: str) -> float:
        raise InputError(_ONLY_ANSWERS)

    def encode(self, inputs: Inputs, rows: np.ndarray | None = None) -> Outputs:
        rows = np.arange(len(inputs)) if rows is None else rows
        images = _TRANSFORMER_IMAGES if self.trunk.name.startswith("dinov2") else _IMAGES
        most = _VECTORS if len(self.intake.shape) == 1 else images
        batches = np.array_split(rows, max(-(-len(rows) // most), min(len(rows), cores())))
        parts = list(in_threads(self.run, (inputs.read(batch)[0] for batch in batches)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def run(self, rows: np.ndarray) -> Outputs:
        """The graph's outputs, by name."""
        (given,), names = self.session.get_inputs(), [o.name for o in self.session.get_outputs()]
        kind = given.type.removeprefix("tensor(").removesuffix(")")
        feed = {given.name: np.ascontiguousarray(rows, _TYPES.get(kind, kind))}
        return dict(zip(names, self.session.run(names, feed), strict=True))

    def embedding(self, features: Outputs) -> np.ndarray:
        return features["embedding"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OnnxOrdered(OrderedModel, OnnxModel):
    coverage: float

    def require_coverage(self, coverage: float) -> None:
        if not math.isclose(coverage, self.coverage):
            raise InputError(
                f"an export has the interval for `coverage={self.coverage}` alone: use that, or "
                "open the bundle"
            )

    def estimate(self, features: Outputs, coverage: float = COVERAGE) -> Prediction:
        self.require_coverage(coverage)
        answers = (features[name].astype(np.float64) for name in self.answer_names)
        with np.errstate(all="ignore"):
            return Prediction(*(self._snapped(one, self.scale.learned(one)) for one in answers))


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OnnxIdentity(IdentityModel, OnnxModel):
    stored_fingerprint: str

    @property
    def fingerprint(self) -> str:
        return self.stored_fingerprint


def read_export(content: bytes, path: object) -> OnnxModel:
    session, about, card, arrays = open_export(content, path)
    name = about.architecture.backbone
    common: dict[str, Any] = {
        "session": session,
        "stored_card": card,
        "trunk": TRUNKS[name].with_arrays(arrays)
        if about.is_adapter
        else _InGraph(name, about.takes),
        "architecture": about.architecture,
        "intake": about.intake,
        "label": about.label,
        "details": about.details,
        "framing": about.preprocessing,
    }
    if about.calibration:
        return OnnxOrdered(**common, **vars(about.calibration))
    with parsing(path):
        require(about.threshold and about.fingerprint)
        own: Any = {"threshold": about.threshold, "stored_fingerprint": about.fingerprint}
        return OnnxIdentity(**common, **own)
