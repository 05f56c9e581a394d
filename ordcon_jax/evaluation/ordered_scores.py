"""A model's estimates on a set, and the figures made from them."""

import dataclasses

import numpy as np

from age_datasets import Faces
from age_datasets.metrics.estimates import Errors
from age_datasets.protocols import Split
from age_datasets.results import Record, inline
from ordcon_jax.evaluation.scorer import Scorer, Scores, mean_or_none
from ordcon_jax.inference.flax_models import FlaxOrdered
from ordcon_jax.training.frozen import pooled_features
from ordcon_jax.training.predictions import ESTIMATE, errors_of, estimate_columns, score_rows


@dataclasses.dataclass(frozen=True)
class OrderedFigures(Record):
    errors: Errors = inline()
    div: float | None = None


def score_estimates(model: FlaxOrdered, faces: Faces, rows: np.ndarray, _: Split) -> Scores:
    faces.require_labels()
    model.label.check(truth := faces.labels[rows])
    if model.architecture.frozen:
        return score_rows(model, pooled_features(model, faces), rows, truth, "from_pooled")
    return score_rows(model, model.read_set(faces), rows, truth)


ORDERED = Scorer(
    score_estimates,
    lambda scores, label: OrderedFigures(errors_of(scores, label), mean_or_none(scores["div"])),
    lambda scores, faces: estimate_columns(faces.label, scores),
    lambda scores: {"mae": np.abs(scores[ESTIMATE] - scores["truth"])},
    ("mae", "baseline_mae", "cs5"),
)
