"""An age model's estimates on a set, and the figures made from them."""

from typing import Any

import numpy as np

from age_datasets import Faces
from age_datasets.metrics.estimates import coverage, cumulative_score, mean_absolute_error
from ordcon_jax import losses
from ordcon_jax.inference.model import Model, backbone_inputs
from ordcon_jax.training.engine import hosts

# Columns of per-image or per-fold values. Folds are pooled by joining them end to end.
Scores = dict[str, np.ndarray]


def score_ages(model: Model, faces: Faces, rows: np.ndarray) -> Scores:
    faces.require_ages()
    inputs, ages = backbone_inputs(model.architecture.backbone, faces), faces.ages[rows]
    outputs = hosts.map_rows(lambda own: model.apply(inputs, own), rows)
    features = outputs.pop("embedding")
    div = [losses.divergence(features, ages)] if len(np.unique(ages)) > 1 else []
    baseline = np.full(len(rows), model.details["training_median_age"])
    return outputs | {
        "rows": rows,
        "truth": ages,
        "baseline": baseline,
        "div": np.array(div, float),
    }


def summarise_ages(scores: Scores) -> dict[str, Any]:
    truth = scores["truth"]
    return {
        "images": len(truth),
        "mae": mean_absolute_error(scores["age"], truth),
        "baseline_mae": mean_absolute_error(scores["baseline"], truth),
        "cs5": cumulative_score(scores["age"], truth),
        "div": mean_or_none(scores["div"]),
        "coverage": coverage(scores["low"], scores["high"], truth),
        "interval_width": float(np.mean(scores["high"] - scores["low"])),
    }


def mean_or_none(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
