"""Scoring a model of either task, and the scores' file."""

import io
from typing import Any

import numpy as np
from etils import epath

from age_datasets import Faces
from age_datasets.files import write_whole
from age_datasets.protocols import Split
from ordcon_jax.evaluation.age_scores import Scores, score_ages, summarise_ages
from ordcon_jax.evaluation.identity_scores import score_identities, summarise_identities
from ordcon_jax.inference.model import Model


def score_split(model: Model, faces: Faces, split: Split) -> tuple[Scores, dict[str, Any]]:
    """The test rows or, where the protocol holds out none, the validation rows."""
    part = "test" if len(split.test) else "validation"
    rows = getattr(split, part)
    if model.readout:
        scores = score_ages(model, faces, rows)
    else:
        training = np.setdiff1d(np.union1d(split.train, split.validation), rows)
        fitted_on = training if len(training) else None
        scores = score_identities(model, faces, rows, split.gallery, fitted_on)
    context = {"evaluated_on": part, "overlap": split.overlap(faces), "note": split.note}
    return scores, describe(faces) | context | summarise(scores)


def describe(faces: Faces) -> dict[str, Any]:
    return {"dataset": faces.dataset, "synthetic": faces.synthetic, "skipped": len(faces.skipped)}


def summarise(scores: Scores) -> dict[str, Any]:
    if "truth" in scores:
        return {"task": "age", **summarise_ages(scores)}
    return {"task": "identity", **summarise_identities(scores)}


def pool(folds: list[Scores]) -> Scores:
    return {name: np.concatenate([scores[name] for scores in folds]) for name in folds[0]}


def write_scores(path: epath.Path, scores: dict[str, Any]) -> None:
    content = io.BytesIO()
    np.savez(content, **scores)
    write_whole(path, content.getvalue())


def read_scores(path: epath.Path) -> Scores:
    return dict(np.load(io.BytesIO(path.read_bytes())))
