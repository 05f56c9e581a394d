"""Scoring a model of either task."""

from typing import Any

import numpy as np

from age_datasets import Faces
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import Lineage
from age_datasets.protocols.split import by_image_note, counted, join_notes
from ordcon_jax.evaluation.identity_scores import score_identities, summarise_identities
from ordcon_jax.evaluation.ordered_scores import Scores, score_ages, summarise_ages
from ordcon_jax.inference.model import Model

_NAMESAKES = (
    "test images have a person number that an earlier model's data also uses, and are taken to "
    "show somebody else because the two share no photo"
)
_INCOMPLETE = (
    "the model, or one that it began from, does not list its training images, so not all overlap "
    "could be checked"
)


def score_split(model: Model, faces: Faces, split: Split) -> tuple[Scores, dict[str, Any]]:
    """The test rows or, where the protocol holds out none, the validation rows.

    A split without training rows is another set, and is checked by the model's lineage alone.
    """
    part = "test" if len(split.test) else "validation"
    rows = getattr(split, part)
    if model.readout:
        scores = score_ages(model, faces, rows)
    else:
        training = np.setdiff1d(np.union1d(split.train, split.validation), rows)
        fitted_on = training if len(training) else None
        scores = score_identities(model, faces, rows, split.gallery, fitted_on)
    context = {"evaluated_on": part} | overlap_of(model.lineage or Lineage(), faces, split)
    return scores, describe(faces) | context | summarise(scores)


def overlap_of(lineage: Lineage, faces: Faces, split: Split) -> dict[str, Any]:
    """How many test images the model has seen, or their people, and what that count can miss."""
    found, own, is_own = lineage.find_in(faces), split.overlap(faces), bool(len(split.train))
    # Over a run's own split, only an ancestor's people can be namesakes.
    people = found.people if is_own else found.people | found.namesakes
    overlap = {
        "person": max(own["person"], int(people[split.test].sum())),
        "image": max(own["image"], int(found.images[split.test].sum())),
    }
    namesakes = (found.namesakes & ~people)[split.test].sum()
    note = join_notes(
        split.note,
        by_image_note(faces.people),
        counted(namesakes, _NAMESAKES),
        "" if lineage.complete else _INCOMPLETE,
    )
    return {"overlap": overlap, "note": note}


def describe(faces: Faces) -> dict[str, Any]:
    return {"dataset": faces.dataset, "synthetic": faces.synthetic, "skipped": len(faces.skipped)}


def summarise(scores: Scores) -> dict[str, Any]:
    if "truth" in scores:
        return {"task": "age", **summarise_ages(scores)}
    return {"task": "identity", **summarise_identities(scores)}


def pool(folds: list[Scores]) -> Scores:
    return {name: np.concatenate([scores[name] for scores in folds]) for name in folds[0]}


def pool_context(results: list[dict[str, Any]]) -> dict[str, Any]:
    """What must be said of several folds together."""
    notes = dict.fromkeys(note for result in results for note in result["note"].split("; "))
    return {
        "evaluated_on": results[0]["evaluated_on"],
        "note": join_notes(*notes),
        "overlap": {kind: sum(r["overlap"][kind] for r in results) for kind in ("person", "image")},
    }
