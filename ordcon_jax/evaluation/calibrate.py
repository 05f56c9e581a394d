"""Fitting a model's intervals or threshold again, to a labelled sample of other data."""

import dataclasses
import math
import os
from typing import cast

import numpy as np

from age_datasets import DataOptions, Faces, InputError
from age_datasets.matching import thresholds
from age_datasets.metrics.estimates import Errors
from age_datasets.protocols.lineage import Lineage, Seen
from age_datasets.results import Record, if_known
from age_datasets.storage.files import is_file
from ordcon_jax.evaluation.ancestry import lineage_of
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.evaluate import reading_for
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.inference.details import CalibratedOn
from ordcon_jax.inference.export import require_new
from ordcon_jax.inference.flax_models import FlaxIdentity, FlaxModel, FlaxOrdered
from ordcon_jax.inference.intervals import COVERAGE

_Path = str | os.PathLike[str]
_Figures = dict[str, float | None]

_MOST_IDENTITY_ROWS = 3000  # all their pairs are held at once
_FEWEST_ROWS = math.ceil(round(COVERAGE / (1 - COVERAGE), 9))
_UNCHECKED = "the model does not list all its training rows, so be sure that these are not of them"


@dataclasses.dataclass(frozen=True)
class Calibrated(Record):
    """What changed, as measured on the sample itself.

    Attributes:
        images: The sample's distinct rows.
        before: The interval's coverage and width, or the threshold, that the model had.
    """

    out: str
    dataset: str
    images: int
    skipped: int
    before: _Figures
    after: _Figures
    note: str
    mae: float | None = if_known()


def calibrate(
    path: _Path,
    source: _Path,
    out: _Path,
    options: DataOptions | None = None,
    false_accept_rate: float | None = None,
) -> Calibrated:
    """Write the run or bundle at `path` as a new bundle, whose promises hold for data like this.

    Its estimates and embeddings stay as they are. A saved IFP model gives a new such file.

    Args:
        source: Rows with the model's label or, for identity, with people. None may be of an image
            or a person that it was trained on.
        false_accept_rate: For an identity model, in place of its own.

    Returns:
        The figures before and after.
    """
    thresholds.Threshold.check_rate(false_accept_rate)
    if is_file(path):
        if os.fspath(path).lower().endswith(".onnx"):
            raise InputError(f"{path} is an export: calibrate its run or bundle, and export that")
        return _calibrate_ifp(path, source, out, options or DataOptions(), false_accept_rate)
    require_new(out, "bundle")
    model = read_bundle(path)
    if false_accept_rate and model.task != "identity":
        raise InputError("`false_accept_rate` is for identity models, and this is none: drop it")
    faces = Data.open(source, reading_for(model, options or DataOptions())).faces
    faces.require_no_doubt()
    lineage = lineage_of(model, path, faces)
    _refuse_learned(lineage, faces)
    rows = np.sort(np.unique(faces.digests, return_index=True)[1])
    fitted, before, after, mae = (
        _with_threshold(model, faces, rows, false_accept_rate)
        if model.task == "identity"
        else _with_intervals(model, faces, rows)
    )
    stale = ("coverage", "interval_width", "tar_at_threshold", "far_at_threshold")
    details = dataclasses.replace(
        model.details,
        measured={key: v for key, v in model.details.measured.items() if key not in stale},
        calibrated_on=CalibratedOn(faces.dataset, len(rows)),
    )
    seen = lineage | Lineage(validated=(Seen.of(faces, rows),))
    dataclasses.replace(fitted, details=details, lineage=seen).save(out)
    note = "" if lineage.complete else _UNCHECKED
    counts = len(rows), len(faces.skipped)
    return Calibrated(os.fspath(out), faces.dataset, *counts, before, after, note, mae)


_Refitted = tuple[FlaxModel, _Figures, _Figures, float | None]


def _refuse_learned(lineage: Lineage, faces: Faces) -> None:
    found = lineage.find_in(faces, learned_only=True)
    if (learned := found.images | found.people).any():
        raise InputError(
            f"the model was trained on {learned.sum():,} of these rows, or on their people, such "
            f"as {faces.files[learned][0]}, and errs too little on them: leave them out"
        )


def _with_intervals(model: FlaxModel, faces: Faces, rows: np.ndarray) -> _Refitted:
    model, truth = cast(FlaxOrdered, model), faces.labels[rows]
    faces.require_labels()
    model.label.check(faces.labels)
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"a {COVERAGE:.0%} interval needs {_FEWEST_ROWS} distinct rows or more, and these are "
            f"{len(rows)}: give a few dozen from each part of the {model.label.name}'s range"
        )
    features = model.encode(model.read_set(faces), rows)
    fitted = model.calibrated(features, truth)
    errors = [Errors.of(truth, one.estimate(features), 0, None) for one in (model, fitted)]
    before, after = ({key: one[key] for key in ("coverage", "interval_width")} for one in errors)
    return fitted, before, after, errors[0].mae


def _with_threshold(
    model: FlaxModel, faces: Faces, rows: np.ndarray, rate: float | None
) -> _Refitted:
    model = cast(FlaxIdentity, model)
    faces.require_people()
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_IDENTITY_ROWS])
    people = np.unique(faces.people[rows], return_inverse=True)[1]
    rate = rate or model.threshold.false_accept_rate
    thresholds.require_sample(people, rate)
    impostors = thresholds.Impostors.of(model.features_in(faces, rows), people)
    fitted = dataclasses.replace(model, threshold=thresholds.calibrate(impostors, rate))
    before, after = (_accepted(one.threshold, impostors) for one in (model, fitted))
    return fitted, before, after, None


def _accepted(threshold: thresholds.Threshold, impostors: thresholds.Impostors) -> _Figures:
    rate = float(np.mean(impostors.scores > threshold.score))
    return {"threshold": threshold.score, "false_accept_rate": rate}


def _calibrate_ifp(
    path: _Path, source: _Path, out: _Path, options: DataOptions, rate: float | None
) -> Calibrated:
    from ifp import FaceMatcher

    require_new(out, "file")
    matcher = FaceMatcher.load(path)
    faces = Data.open(
        source, dataclasses.replace(options, landmarks=matcher.framing.landmarks)
    ).faces
    fitted, impostors = matcher.calibrated(faces, rate)
    fitted.save(out)
    before, after = (_accepted(one.for_photo, impostors) for one in (matcher, fitted))
    counts = len(np.unique(faces.digests)), len(faces.skipped)
    return Calibrated(os.fspath(out), faces.dataset, *counts, before, after, _UNCHECKED)
