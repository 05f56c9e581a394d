"""Scoring a stored model: on its held-out people, on another set, or on a fixed benchmark."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from age_datasets import DataOptions, Faces, InputError
from age_datasets.pair_lists import fold_accuracies, read_pairs
from age_datasets.protocols import Split
from age_datasets.protocols.split import NO_ROWS
from age_datasets.recognition import megaface_hits, verification
from ordcon_jax.evaluation import scoring
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.splits import Seen, read_split
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.inference.model import Model, backbone_inputs
from ordcon_jax.training.run import Run

_DISTRACTORS_AT_A_TIME = 2**14


def evaluate(
    path: str | os.PathLike[str],
    source: str | None = None,
    options: DataOptions | None = None,
    *,
    pairs: str | None = None,
    distractors: str | None = None,
) -> dict[str, Any]:
    """Score a run or a bundle.

    Args:
        source: Another set, all of which is scored, less any copies of the run's training images.
            The run's own data, wherever it now lies, gives the held-out part.
        options: How to read `source`. It is always aligned as the model's training data was.
        pairs: A ten-fold pair list for `source`, or "cacd-vs". Replaces the usual scores.
        distractors: Faces of other people, for the MegaFace protocol. Adds to the usual scores.
    """
    model, run = read_bundle(path), Run(path)
    if (pairs or distractors) and model.readout:
        raise InputError("--pairs and --distractors score identity: train with --task identity")
    faces, split, seen = _test_data(model, run, source, options)
    if pairs:
        return scoring.describe(faces) | _score_pairs(model, faces, pairs, seen)
    scores, result = scoring.score_split(model, faces, split)
    if len(split.train):
        result |= {name: model.details["config"][name] for name in ("protocol", "fold")}
    elif seen:
        result["overlap"]["person"] = int(seen.people_in(faces)[split.test].sum())
    if distractors:
        result["megaface"] = _score_megaface(model, faces, scores["rows"], distractors)
    return result


def _test_data(
    model: Model, run: Run, source: str | None, options: DataOptions | None
) -> tuple[Faces, Split, Seen | None]:
    options = dataclasses.replace(options or DataOptions(), landmarks=model.framing.landmarks)
    if not run.record_file.exists():
        if source is None:
            raise InputError("a bundle keeps no test data: give a set with --data")
        faces = Data.open(source, options).faces
        note = "a bundle does not list its training images, so no overlap could be checked"
        return faces, Split(NO_ROWS, NO_ROWS, np.arange(len(faces)), note=note), None

    saved, (split, seen) = run.record()["data"], read_split(run)
    data = Data.open(source, options) if source else Data.reopen(saved)
    return data.faces, unseen_part(data.faces, seen) if data.changes(saved) else split, seen


def unseen_part(faces: Faces, seen: Seen) -> Split:
    """All of another set as test images, less any copies of a run's training images."""
    copies = seen.images_in(faces)
    if copies.all():
        raise InputError("the model was trained on every image of this set: give other data")
    note = f"{copies.sum()} copies of training images were left out" if copies.any() else ""
    return Split(NO_ROWS, NO_ROWS, np.flatnonzero(~copies), note=note)


def _embed(model: Model, faces: Faces, rows: np.ndarray) -> np.ndarray:
    return model.apply(backbone_inputs(model.architecture.backbone, faces), rows)["embedding"]


def _score_pairs(model: Model, faces: Faces, listing: str, seen: Seen | None) -> dict[str, Any]:
    pairs = read_pairs(listing, faces)
    rows, places = np.unique([pairs.left, pairs.right], return_inverse=True)
    left, right = _embed(model, faces, rows)[places]
    scores = (left * right).sum(-1)
    accuracies = fold_accuracies(scores, pairs)
    known = {"person": seen.people_in(faces), "image": seen.images_in(faces)} if seen else {}
    return {
        "task": "pairs",
        "images": len(rows),
        "pairs": len(scores),
        "missing_pairs": pairs.missing,
        "overlap": {kind: int(flags[rows].sum()) for kind, flags in known.items()},
        "pair_accuracy": float(accuracies.mean()),
        "pair_accuracy_std": float(accuracies.std(ddof=1)),
        **verification(scores[pairs.same], scores[~pairs.same]),
    }


def _score_megaface(model: Model, faces: Faces, rows: np.ndarray, source: str) -> dict[str, Any]:
    others = Data.open(source, DataOptions("photos", model.framing.landmarks)).faces
    usable = np.flatnonzero(~np.isin(others.digests, faces.digests))
    rows = rows[np.sort(np.unique(faces.digests[rows], return_index=True)[1])]
    inputs = backbone_inputs(model.architecture.backbone, others)

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(usable), _DISTRACTORS_AT_A_TIME):
            yield model.apply(inputs, usable[start : start + _DISTRACTORS_AT_A_TIME])["embedding"]

    outcomes = megaface_hits(_embed(model, faces, rows), faces.people[rows], blocks())
    if not len(outcomes) or not len(usable):
        raise InputError(
            "MegaFace needs two photos of a test person, and distractors from another set"
        )
    return {
        "rank1": float(outcomes.mean()),
        "pairs": len(outcomes),
        "distractors": len(usable),
        "skipped": len(others.skipped),
    }
