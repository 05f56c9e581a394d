"""A model's estimates on a set, and the figures made from them."""

import dataclasses
from typing import Any

import numpy as np

from age_datasets import Faces
from age_datasets.metrics.estimates import Errors
from age_datasets.protocols import Split
from age_datasets.results import Record, inline
from ordcon_jax import losses
from ordcon_jax.evaluation.scorer import Scorer, Scores, mean_or_none
from ordcon_jax.inference.flax_models import FlaxOrdered
from ordcon_jax.labels import Label
from ordcon_jax.training.predictions import estimate_columns, estimate_rows

# The estimates' key in `scores.npz`, whatever the label.
ESTIMATE = "age"

_MOST_DIV_ROWS = 20_000


@dataclasses.dataclass(frozen=True)
class OrderedFigures(Record):
    errors: Errors = inline()
    div: float | None = None


def score_estimates(model: FlaxOrdered, faces: Faces, rows: np.ndarray, _: Split) -> Scores:
    faces.require_labels()
    inputs, truth = model.read_set(faces), faces.labels[rows]
    model.label.check(truth)
    stride = -(-len(rows) // _MOST_DIV_ROWS)  # it takes every pair
    (value, low, high), features = estimate_rows(model, inputs, rows, stride)
    ranks = np.unique(truth[::stride], return_inverse=True)[1]
    return {
        ESTIMATE: value,
        "low": low,
        "high": high,
        "rows": rows,
        "truth": truth,
        "baseline": np.full(len(rows), model.baseline),
        "div": np.array([losses.divergence(features, ranks)] * bool(ranks.any()), float),
    }


def errors_of(scores: Scores, label: Label) -> Errors:
    answer = scores[ESTIMATE], scores["low"], scores["high"]
    return Errors.of(scores["truth"], answer, scores["baseline"], label.tolerance)


def _predictions(scores: Scores, faces: Faces) -> dict[str, Any]:
    return estimate_columns(
        faces.label, *(scores[name] for name in ("truth", ESTIMATE, "low", "high"))
    )


ORDERED = Scorer(
    score_estimates,
    lambda scores, label: OrderedFigures(errors_of(scores, label), mean_or_none(scores["div"])),
    _predictions,
    lambda scores: {"mae": np.abs(scores[ESTIMATE] - scores["truth"])},
    ("mae", "baseline_mae", "cs5"),
)
