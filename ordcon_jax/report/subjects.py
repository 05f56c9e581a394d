"""Reading what a report is about."""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from etils import epath

from age_datasets import Faces, InputError
from age_datasets.files import as_path, read_json
from ifp import FaceMatcher
from ordcon_jax.evaluation.age_scores import Scores
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.scoring import read_scores
from ordcon_jax.formatting import Result, caveats, heading
from ordcon_jax.training.run import Run


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """A run, a cross-validation or an IFP result.

    Attributes:
        task: "age", "identity" or "ifp"; empty where there are no scores to show.
        notes: What was measured on what, and anything that the page has to leave out.
        folds: The runs that hold its logs and models.
        faces: Its data, if that is still to be had.
    """

    name: str
    task: str
    notes: list[str]
    result: Result = dataclasses.field(default_factory=dict)
    scores: Scores = dataclasses.field(default_factory=dict)
    folds: Sequence[Run] = ()
    faces: Faces | None = None

    def logs(self) -> list[list[dict[str, Any]]]:
        files = (run.metrics_file for run in self.folds if run.metrics_file.exists())
        return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]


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
    if record["kind"] == "crossval":
        found = sorted(run.folder.glob("fold-*"), key=lambda path: (len(path.name), path.name))
        folds = [Run(path) for path in found]
    if record["kind"] == "synthesize":
        return Subject(name, "", ["An ageing generator: only its losses are shown."], folds=folds)
    if not run.result_file.exists():
        return Subject(name, "", ["Not finished: only its losses are shown."], folds=folds)

    result, config = read_json(run.result_file), record["config"]
    notes = [f"{config['objective']} on {config['backbone']}. {heading(result)}.", *caveats(result)]
    try:
        faces = Data.reopen(record["data"], source).faces
    except InputError:
        if source:
            raise
        faces = None
        notes.append(
            "Its data has moved or changed, so there is no feature space, gender or ethnicity: "
            "give the data with --data."
        )
    return Subject(name, result["task"], notes, result, read_scores(run.scores_file), folds, faces)


def _read_ifp(name: str, path: epath.Path) -> Subject:
    result = read_json(path) if path.suffix.lower() == ".json" else FaceMatcher.load(path).measured
    if not isinstance(result, dict) or "by_mean_age_gap" not in result:
        raise InputError(
            f"{path} holds no result of ordcon ifp: give its --out or --json, or a run's folder"
        )
    method = f"IFP on {result['features']}, {result['metric']}"
    return Subject(name, "ifp", [f"{method}. {heading(result)}.", *caveats(result)], result)
