"""Reading what a report is about."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
from etils import epath

from age_datasets import Faces, InputError
from age_datasets.errors import parsing, require
from age_datasets.metrics.recognition import CMC_RANKS
from age_datasets.results import Json
from age_datasets.storage.files import as_path
from age_datasets.storage.records import checked, read_json
from ifp import FaceMatcher
from ifp.evaluation import Result as IfpResult
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.evaluation.scorer import Scores
from ordcon_jax.formatting import caveats, heading
from ordcon_jax.labels import AGE, Label, label_named
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine.metrics_log import read_metrics
from ordcon_jax.training.engine.run import Run

_UNSCORED = {"synthesize": "An ageing generator", "fit": "A run of fit"}


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """A run, a cross-validation or an IFP result.

    Attributes:
        task: "ordered", "identity" or "ifp"; empty where there are no scores to show.
        notes: What was measured on what, and anything that the page has to leave out.
        folds: The runs that hold its logs and models.
        faces: Its data, if that is still to be had.
    """

    name: str
    task: str
    notes: list[str]
    result: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    scores: Scores = dataclasses.field(default_factory=dict)
    folds: Sequence[Run] = ()
    faces: Faces | None = None
    label: Label = AGE

    def logs(self) -> list[list[Json]]:
        return [log for run in self.folds if (log := read_metrics(run))]


def read_subjects(locations: Sequence[str], source: str | None) -> list[Subject]:
    paths = list(dict.fromkeys(map(as_path, locations)))
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist: check the path")
    return [
        _read_run(name, Run(path), source) if path.is_dir() else _read_ifp(name, path)
        for name, path in zip(_short_names(paths), paths, strict=True)
    ]


def _short_names(paths: list[epath.Path]) -> list[str]:
    """Pages get shared, so they show only as much of the paths as tells them apart."""
    common = len(PurePath(os.path.commonpath([PurePath(*path.parts[:-1]) for path in paths])).parts)
    return ["/".join(path.parts[common:]) for path in paths]


def _read_run(name: str, run: Run, source: str | None) -> Subject:
    record = run.record()
    folds = [run]
    if record.kind == "crossval":
        found = (path for path in run.folder.iterdir() if re.fullmatch(r"fold-\d+", path.name))
        folds = [Run(path) for path in sorted(found, key=lambda path: int(path.name[5:]))]
    if record.kind in _UNSCORED or not run.result_file.exists():
        what = _UNSCORED.get(record.kind, "Not finished")
        label = label_named(record.data.options.label_name if record.data.source else "label")
        return Subject(name, "", [f"{what}: only its losses are shown."], folds=folds, label=label)

    (result, scores), config, missing = read_result(run), run.settings(Config, record), []
    try:
        faces = Data.reopen(record.data, source).faces
    except InputError:
        if source:
            raise
        faces = None
        missing.append(
            "Its data has moved or changed, so there is no feature space, gender or ethnicity: "
            "give the data to ordcon report with --data."
        )
    if faces is not None:
        result = dataclasses.replace(result, context=result.context.with_image_note(faces))
        with parsing(run.scores_file):
            labels = faces.labels[scores["rows"]]
            require(np.allclose(labels, scores.get("truth", labels), atol=1e-5))
    title = f"{config.loss.objective} on {config.network.backbone}. {heading(result)}."
    notes = [title, *caveats(result), *missing]
    return Subject(name, result.task, notes, result, scores, folds, faces, result.label)


def _read_ifp(name: str, path: epath.Path) -> Subject:
    saved = read_json(path) if path.suffix.lower() == ".json" else FaceMatcher.load(path).measured
    if not isinstance(saved, dict) or "by_mean_age_gap" not in saved:
        raise InputError(
            f"{path} holds no result of ordcon ifp: give its `out` or `json`, or a run's folder"
        )
    with parsing(path):
        result = checked(IfpResult, saved)
        require(len(result.figures.cmc) == len(result.nearest_neighbour_cmc) == CMC_RANKS)
        require(all(0 < far <= 1 and 0 <= tar <= 1 for far, tar in result.figures.rates.roc))
    method = f"IFP on {result.features}, {result.metric}"
    return Subject(name, "ifp", [f"{method}. {heading(result)}.", *caveats(result)], result)
