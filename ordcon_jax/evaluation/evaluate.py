"""Scoring a stored model: on its held-out people, on another set, or on a fixed benchmark."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator

import numpy as np

from age_datasets import DataOptions, Faces, Framing, InputError
from age_datasets.metrics.recognition import ErrorRates, error_rates, megaface_hits
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import UNKNOWN, Seen
from age_datasets.protocols.pair_lists import fold_accuracies, read_pairs
from age_datasets.protocols.split import NO_ROWS, counted
from age_datasets.results import Record, inline
from ordcon_jax.evaluation.ancestry import lineage_of
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.results import MegaFace, Result, score_split
from ordcon_jax.evaluation.scoring import Context
from ordcon_jax.evaluation.splits import protocol_name, read_split
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.labels import AGE
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine import sharing
from ordcon_jax.training.engine.run import Run

_DISTRACTORS_AT_A_TIME = 2**14


@dataclasses.dataclass(frozen=True)
class PairFigures(Record):
    images: int
    pairs: int
    missing_pairs: int
    pair_accuracy: float
    pair_accuracy_std: float
    rates: ErrorRates = inline()


def evaluate(
    path: str | os.PathLike[str],
    source: str | None = None,
    options: DataOptions | None = None,
    *,
    pairs: str | None = None,
    distractors: str | None = None,
) -> Result:
    """Score a run or a bundle.

    Args:
        source: Another set, all of which is scored, less any copies of training images.
            The run's own data, wherever it now lies, gives the held-out part.
        options: How to read `source`. It is always aligned as the model's training data was.
        pairs: A ten-fold pair list for `source`, or "cacd-vs". Replaces the usual scores.
        distractors: Faces of other people, for the MegaFace protocol. Adds to the usual scores.

    Returns:
        The figures, and what they were measured on.
    """
    model, run = read_bundle(path), Run(path)
    if (pairs or distractors) and model.task != "identity":
        raise InputError('`pairs` and `distractors` score identity: train with `task="identity"`')
    if own := _own_data(model, run, source):
        faces, split = own.faces, read_split(run)
    elif source:
        faces = Data.open(source, reading_for(model, options or DataOptions())).faces
        faces.require_no_doubt()
        model = dataclasses.replace(model, lineage=lineage_of(model, path, faces))
    else:
        raise InputError("a bundle, or a run of fit, keeps no test data: give a set with `data`")
    if pairs:
        return _score_pairs(model, faces, pairs)
    result, scores = score_split(model, faces, split if own else unseen_part(faces, model))
    if own:
        splitting = run.settings(Config).splitting
        result = result.under(protocol_name(splitting), splitting.fold)
    if not distractors:
        return result
    return dataclasses.replace(
        result, megaface=_score_megaface(model, faces, scores["rows"], distractors)
    )


def reading_for(model: FlaxModel, options: DataOptions) -> DataOptions:
    """As the model's own data was aligned, and for its label unless a column is named."""
    is_table = model.intake.columns or model.label != AGE
    label = options.label or (model.label.name if is_table else None)
    return dataclasses.replace(
        options, landmarks=(model.framing or Framing()).landmarks, label=label
    )


def _own_data(model: FlaxModel, run: Run, source: str | None) -> Data | None:
    """The run's data, read as the run read it, if `source` is that or is not given."""
    if not run.record_file.exists() or not (stored := run.record().data).source:
        return None
    if source is None:
        return Data.reopen(stored)
    with contextlib.suppress(InputError):  # another set need not suit the run's options
        data = Data.open(source, stored.options)
        # Reading it once more, as the first release did, is worth it only for a likely match.
        if model.lineage and model.lineage.find_in(data.faces).images.any():
            data = data.as_stored(stored)
        return None if data.changes(stored) else data
    return None


def unseen_part(faces: Faces, model: FlaxModel) -> Split:
    """All of another set as test images, less any copies of images that the model has seen."""
    copies = (model.lineage or UNKNOWN).find_in(faces).images
    if copies.all():
        raise InputError("the model was trained on every image of this set: give other data")
    note = counted(copies.sum(), "copies of training images were left out")
    return Split(NO_ROWS, NO_ROWS, np.flatnonzero(~copies), note=note)


def _embedded(model: FlaxModel, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    return model.embedding(sharing.encode(model.encoder, model.variables, inputs, rows))


def _score_pairs(model: FlaxModel, faces: Faces, listing: str) -> Result:
    pairs = read_pairs(listing, faces)
    rows, places = np.unique([pairs.left, pairs.right], return_inverse=True)
    left, right = _embedded(model, model.read_set(faces), rows)[places]
    scores = (left * right).sum(-1)
    accuracies = fold_accuracies(scores, pairs)
    figures = PairFigures(
        len(rows),
        len(scores),
        pairs.missing,
        float(accuracies.mean()),
        float(accuracies.std(ddof=1)),
        error_rates(scores[pairs.same], scores[~pairs.same]),
    )
    context = Context.of(model.lineage or UNKNOWN, faces, Split(NO_ROWS, NO_ROWS, rows))
    return Result("pairs", model.label, context, figures)


def _score_megaface(model: FlaxModel, faces: Faces, rows: np.ndarray, source: str) -> MegaFace:
    others = Data.open(source, reading_for(model, DataOptions("photos"))).faces
    usable = np.flatnonzero(~Seen.of(faces, np.arange(len(faces))).images_in(others))
    rows = rows[np.sort(np.unique(faces.digests[rows], return_index=True)[1])]
    inputs = model.read_set(others)

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(usable), _DISTRACTORS_AT_A_TIME):
            yield _embedded(model, inputs, usable[start : start + _DISTRACTORS_AT_A_TIME])

    probes = _embedded(model, model.read_set(faces), rows)
    outcomes = megaface_hits(probes, faces.people[rows], blocks())
    if not len(outcomes) or not len(usable):
        raise InputError(
            "MegaFace needs two photos of a test person, and distractors from another set"
        )
    return MegaFace(float(outcomes.mean()), len(outcomes), len(usable), len(others.skipped))
