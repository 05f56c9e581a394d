"""Reading what a report is about."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
from etils import epath

from age_datasets import Faces, InputError
from age_datasets.errors import parsing, require
from age_datasets.metrics.recognition import CMC_RANKS
from age_datasets.storage.files import as_path
from age_datasets.storage.records import checked, read_json
from ifp import FaceMatcher
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.ordered_scores import Scores
from ordcon_jax.evaluation.results import Overlap, read_result, with_image_note
from ordcon_jax.formatting import Result, caveats, heading
from ordcon_jax.training.engine.metrics_log import read_metrics
from ordcon_jax.training.engine.run import Run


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
        return [log for run in self.folds if (log := read_metrics(run))]


@dataclasses.dataclass(frozen=True)
class _Band:
    years: str
    rank1: float | None
    nearest_neighbour_rank1: float | None


@dataclasses.dataclass(frozen=True)
class _IfpResult:
    """What the page shows of it."""

    dataset: str
    synthetic: bool
    protocol: str
    features: str
    metric: str
    images: int
    skipped: int
    without_match: int
    eer: float | None
    cmc: list[float | None]
    nearest_neighbour_cmc: list[float | None]
    roc: list[tuple[float, float]]
    by_mean_age_gap: list[_Band]
    overlap: Overlap | None = None
    note: str = ""

    def __post_init__(self) -> None:
        require(len(self.cmc) == len(self.nearest_neighbour_cmc) == CMC_RANKS)
        require(all(0 < far <= 1 and 0 <= tar <= 1 for far, tar in self.roc))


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
        found = (path for path in run.folder.iterdir() if re.fullmatch(r"fold-\d+", path.name))
        folds = [Run(path) for path in sorted(found, key=lambda path: int(path.name[5:]))]
    if record["kind"] == "synthesize":
        return Subject(name, "", ["An ageing generator: only its losses are shown."], folds=folds)
    if not run.result_file.exists():
        return Subject(name, "", ["Not finished: only its losses are shown."], folds=folds)

    (result, scores), config, missing = read_result(run), record["config"], []
    try:
        faces = Data.reopen(record["data"], source).faces
    except InputError:
        if source:
            raise
        faces = None
        missing.append(
            "Its data has moved or changed, so there is no feature space, gender or ethnicity: "
            "give the data with --data."
        )
    if faces is not None:
        result = with_image_note(result, faces)
        with parsing(run.scores_file):
            ages = faces.ages[scores["rows"]]
            require(np.array_equal(ages, scores.get("truth", ages)))
    title = f"{config['objective']} on {config['backbone']}. {heading(result)}."
    return Subject(
        name, result["task"], [title, *caveats(result), *missing], result, scores, folds, faces
    )


def _read_ifp(name: str, path: epath.Path) -> Subject:
    result = read_json(path) if path.suffix.lower() == ".json" else FaceMatcher.load(path).measured
    if not isinstance(result, dict) or "by_mean_age_gap" not in result:
        raise InputError(
            f"{path} holds no result of ordcon ifp: give its --out or --json, or a run's folder"
        )
    with parsing(path):
        result = dataclasses.asdict(checked(_IfpResult, result))
    method = f"IFP on {result['features']}, {result['metric']}"
    return Subject(name, "ifp", [f"{method}. {heading(result)}.", *caveats(result)], result)
