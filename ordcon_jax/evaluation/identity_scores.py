"""An identity model's rankings on a set, beside its frozen backbone's, and their figures."""

from typing import Any

import numpy as np

from age_datasets import Faces
from age_datasets.metrics.recognition import (
    Search,
    cmc,
    hits,
    rank_accuracy,
    unit_rows,
    verification,
)
from ordcon_jax.evaluation.feature_measures import age_probe_errors, align
from ordcon_jax.evaluation.ordered_scores import Scores, mean_or_none
from ordcon_jax.evaluation.whitening import within_person_whitening
from ordcon_jax.inference.model import Model, backbone_inputs
from ordcon_jax.training.engine import hosts

AGE_GAPS = (0, 5, 10, 20, 30)
BASELINES = ("untouched", "whitened")


def score_identities(
    model: Model,
    faces: Faces,
    probes: np.ndarray,
    gallery: np.ndarray | None = None,
    training: np.ndarray | None = None,
) -> Scores:
    """Without a gallery, each probe meets the others. The whitening is fitted on `training`."""
    faces.require_people()
    gallery = probes if gallery is None else gallery
    inputs = backbone_inputs(model.architecture.backbone, faces)
    rows = np.union1d(probes, gallery)
    features = {"model": hosts.map_rows(lambda own: model.apply(inputs, own), rows)["embedding"]}
    if not model.architecture.takes_images:
        features["untouched"] = inputs[rows]
        if training is not None:
            whiten = within_person_whitening(inputs[training], faces.people[training])
            features["whitened"] = whiten(inputs[rows])

    search = Search(faces, probes, gallery)
    scores = {"rows": probes}
    for name, embedded in features.items():
        of_probes, of_gallery = (embedded[np.searchsorted(rows, own)] for own in (probes, gallery))
        columns = search.run(of_probes, of_gallery, AGE_GAPS)
        columns["age_probe"] = age_probe_errors(
            unit_rows(of_probes), faces.ages[probes], faces.people[probes]
        )
        scores |= {f"{name}.{column}": values for column, values in columns.items()}
    assert model.threshold is not None
    for kind in ("genuine", "impostor"):
        scores[f"accepted_{kind}"] = scores[f"model.{kind}"] > model.threshold.score
    augmentable = model.architecture.takes_images
    return scores | {"align": np.array([align(model, inputs, probes)] if augmentable else [])}


def summarise_identities(scores: Scores) -> dict[str, Any]:
    standing = scores["model.gap0"]
    return {
        "images": len(standing),
        "without_match": len(standing) - len(hits(standing)),
        **_figures(scores, "model"),
        "baselines": {
            name: _figures(scores, name) for name in BASELINES if f"{name}.gap0" in scores
        },
        "by_age_gap": [
            {"years": gap, "probes": len(hits(standing)), "rank1": rank_accuracy(standing)}
            for gap in AGE_GAPS
            for standing in [scores[f"model.gap{gap}"]]
        ],
        "cmc": cmc(standing),
        **verification(scores["model.genuine"], scores["model.impostor"]),
        "tar_at_threshold": mean_or_none(scores["accepted_genuine"]),
        "far_at_threshold": mean_or_none(scores["accepted_impostor"]),
        "align": mean_or_none(scores["align"]),
        "align_photos": mean_or_none(2 - 2 * scores["model.genuine"]),
        "age_probe_baseline_mae": mean_or_none(scores["model.age_probe"][:, 1]),
    }


def _figures(scores: Scores, name: str) -> dict[str, float | None]:
    return {
        "rank1": rank_accuracy(scores[f"{name}.gap0"]),
        "rank1_gap10": rank_accuracy(scores[f"{name}.gap10"]),
        "eer": verification(scores[f"{name}.genuine"], scores[f"{name}.impostor"])["eer"],
        "age_probe_mae": mean_or_none(scores[f"{name}.age_probe"][:, 0]),
    }
