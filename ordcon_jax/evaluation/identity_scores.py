"""An identity model's rankings on a set, beside its frozen backbone's, and their figures."""

import dataclasses
from typing import Any

import numpy as np

from age_datasets import Faces
from age_datasets.metrics.recognition import (
    ErrorRates,
    Search,
    chances,
    cmc,
    error_rates,
    hits,
    rank_accuracy,
    unit_rows,
)
from age_datasets.protocols import Split
from age_datasets.results import Record, inline
from ordcon_jax.evaluation.identity_measures import age_probe_errors, view_alignment
from ordcon_jax.evaluation.scorer import Scorer, Scores, mean_or_none
from ordcon_jax.evaluation.whitening import within_person_whitening
from ordcon_jax.inference.flax_models import FlaxIdentity
from ordcon_jax.labels import Label
from ordcon_jax.training.engine.sharing import encode
from ordcon_jax.training.frozen import pooled_features

AGE_GAPS = (0, 5, 10, 20, 30)
BASELINES = ("untouched", "whitened")


@dataclasses.dataclass(frozen=True)
class Ranking:
    """What is measured of any features."""

    rank1: float | None
    rank1_gap10: float | None
    eer: float | None
    age_probe_mae: float | None


@dataclasses.dataclass(frozen=True)
class AgeGap:
    years: int
    probes: int
    rank1: float | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class IdentityFigures(Record):
    """docs/identity.md defines each."""

    images: int
    without_match: int
    ranking: Ranking = inline()
    baselines: dict[str, Ranking]
    by_age_gap: list[AgeGap]
    cmc: list[float | None]
    rates: ErrorRates = inline()
    tar_at_threshold: float | None
    far_at_threshold: float | None
    align: float | None
    align_photos: float | None
    age_probe_baseline_mae: float | None


def score_identities(model: FlaxIdentity, faces: Faces, probes: np.ndarray, split: Split) -> Scores:
    """Without a gallery, each probe meets the others. The whitening is fitted on training rows."""
    faces.require_people()
    gallery = probes if split.gallery is None else split.gallery
    rows = np.union1d(probes, gallery)
    training = np.setdiff1d(np.union1d(split.train, split.validation), probes)
    features = compared_features(model, faces, rows, training)

    search = Search(faces, probes, gallery)
    scores = {"rows": probes}
    for name, embedded in features.items():
        of_probes, of_gallery = (embedded[np.searchsorted(rows, own)] for own in (probes, gallery))
        columns = search.run(of_probes, of_gallery, AGE_GAPS)
        columns["age_probe"] = age_probe_errors(
            unit_rows(of_probes), faces.ages[probes], faces.people[probes]
        )
        scores |= {f"{name}.{column}": values for column, values in columns.items()}
    for kind in ("genuine", "impostor"):
        scores[f"accepted_{kind}"] = scores[f"model.{kind}"] > model.threshold.score
    is_frozen = "untouched" in features
    aligns = [] if is_frozen else [view_alignment(model, model.read_set(faces), probes)]
    return scores | {"align": np.array(aligns)}


def compared_features(
    model: FlaxIdentity, faces: Faces, rows: np.ndarray, training: np.ndarray
) -> dict[str, np.ndarray]:
    """The "model"'s features of these rows and, on a frozen backbone, the `BASELINES`'."""
    if model.architecture.frozen:
        frozen: Any = pooled_features(model, faces)
        encoded = encode(model.encoder, model.variables, frozen, rows, "from_pooled")
    else:
        inputs = model.read_set(faces)
        frozen = None if model.architecture.takes_pixels else inputs
        encoded = encode(model.encoder, model.variables, inputs, rows)
    features = {"model": model.embedding(encoded)}
    if frozen is not None:
        features["untouched"] = frozen[rows]
        if len(training):
            whiten = within_person_whitening(frozen[training], faces.people[training])
            features["whitened"] = whiten(frozen[rows])
    return features


def _summarise(scores: Scores, _: Label) -> IdentityFigures:
    standing = scores["model.gap0"]
    return IdentityFigures(
        images=len(standing),
        without_match=len(standing) - len(hits(standing)),
        ranking=_ranking(scores, "model"),
        baselines={name: _ranking(scores, name) for name in BASELINES if f"{name}.gap0" in scores},
        by_age_gap=[
            AgeGap(gap, len(hits(standing)), rank_accuracy(standing))
            for gap in AGE_GAPS
            for standing in [scores[f"model.gap{gap}"]]
        ],
        cmc=cmc(standing),
        rates=error_rates(scores["model.genuine"], scores["model.impostor"]),
        tar_at_threshold=mean_or_none(scores["accepted_genuine"]),
        far_at_threshold=mean_or_none(scores["accepted_impostor"]),
        align=mean_or_none(scores["align"]),
        align_photos=mean_or_none(2 - 2 * scores["model.genuine"]),
        age_probe_baseline_mae=mean_or_none(scores["model.age_probe"][:, 1]),
    )


def _ranking(scores: Scores, name: str) -> Ranking:
    return Ranking(
        rank_accuracy(scores[f"{name}.gap0"]),
        rank_accuracy(scores[f"{name}.gap10"]),
        error_rates(scores[f"{name}.genuine"], scores[f"{name}.impostor"]).eer,
        mean_or_none(scores[f"{name}.age_probe"][:, 0]),
    )


def _predictions(scores: Scores, faces: Faces) -> dict[str, Any]:
    columns = {"person": faces.people[scores["rows"]]}
    if (nearest := scores.get("model.nearest")) is not None:
        columns |= {"predicted_person": faces.people[nearest], "nearest_file": faces.files[nearest]}
        columns["score"] = scores["model.likeness"]
    return columns | {"rivals_ahead": scores["model.gap0"][:, 0]}


def _per_row(scores: Scores) -> Scores:
    return {"rank1": chances(scores["model.gap0"]), "rank1_gap10": chances(scores["model.gap10"])}


IDENTITY = Scorer(score_identities, _summarise, _predictions, _per_row, ("rank1", "rank1_gap10"))
