"""Reading what a report is about."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from age_datasets import InputError
from age_datasets.errors import parsing, require
from age_datasets.metrics.recognition import CMC_RANKS
from age_datasets.results import Json
from age_datasets.storage.files import as_path
from age_datasets.storage.records import checked, read_json
from ordcon_jax.experiments.finished import Finished, is_scored
from ordcon_jax.formatting import caveats, comparison_tables, heading, short_names
from ordcon_jax.labels import AGE, Label, label_named
from ordcon_jax.training.engine.metrics_log import read_metrics
from ordcon_jax.training.engine.run import Run

_MOVED = (
    "Its data has moved or changed, so there are no 95% intervals, held-out features, gender or "
    "ethnicity: give the data to ordcon report with --data."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """A run, a cross-validation, an experiment or an IFP result.

    Attributes:
        task: "ordered", "identity", "experiment" or "ifp"; empty where there are no scores to show.
        about: What was measured on what.
        caveats: What limits its figures, and anything that the page has to leave out.
        folds: The runs that hold its logs and models.
    """

    name: str
    task: str
    about: str
    caveats: list[str] = dataclasses.field(default_factory=list)
    result: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    finished: Finished | None = None
    folds: Sequence[Run] = ()
    label: Label = AGE

    def logs(self) -> list[list[Json]]:
        return [log for run in self.folds if (log := read_metrics(run))]


def read_subjects(locations: Sequence[str], source: str | None) -> list[Subject]:
    paths = list(dict.fromkeys(map(as_path, locations)))
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist: check the path")
    return [_read(name, path, source) for name, path in zip(short_names(paths), paths, strict=True)]


def _read(name: str, path: epath.Path, source: str | None) -> Subject:
    if path.is_dir():
        if (run := Run(path)).record_file.exists() or not run.result_file.exists():
            return _read_run(name, run, source)
        path = run.result_file
    if path.suffix.lower() != ".json":
        from ifp import FaceMatcher  # scikit-learn is slow to import

        return _read_ifp(name, path, FaceMatcher.load(path).measured)
    saved = read_json(path)
    return (_read_experiment if "arms" in saved else _read_ifp)(name, path, saved)


def _read_run(name: str, run: Run, source: str | None) -> Subject:
    record = run.record()
    folds = [run]
    if record.kind == "crossval":
        found = (path for path in run.folder.iterdir() if re.fullmatch(r"fold-\d+", path.name))
        folds = [Run(path) for path in sorted(found, key=lambda path: int(path.name[5:]))]
    if not is_scored(run):
        what = "It has no scores" if run.result_file.exists() else "Not finished"
        what = "An ageing generator" if record.kind == "synthesize" else what
        label = label_named(record.data.options.label_name if record.data.source else "label")
        return Subject(name, "", f"{what}: only its losses are shown.", folds=folds, label=label)
    finished = Finished.read(run, source if record.data.source else None)
    result, moved = finished.result, [_MOVED] * (finished.people is None)
    frozen = "frozen " * (record.config.get("frozen_layers") == "all")
    about = f"{result['objective']} on {frozen}{result['backbone']}. {heading(result)}."
    notes = caveats(result) + moved
    return Subject(name, result.task, about, notes, result, finished, folds, result.label)


def _read_experiment(name: str, path: epath.Path, saved: Json) -> Subject:
    with parsing(path):
        require(all(map(comparison_tables, filter(None, (saved, saved.get("other"))))))
        seeds = f"{saved['seeds']} seed{'s' * (saved['seeds'] > 1)}"
        about = f"{len(saved['arms'])} arms, {seeds} each. {heading(saved)}."
        label = label_named(saved.get("label", AGE.name))
        return Subject(name, "experiment", about, caveats(saved), saved, label=label)


def _read_ifp(name: str, path: epath.Path, saved: Json | None) -> Subject:
    from ifp.evaluation import Result as IfpResult

    if not isinstance(saved, dict) or "by_mean_age_gap" not in saved:
        raise InputError(
            f"{path} holds no result of ordcon ifp, experiment or compare: give their `out` or "
            "`json`, or a run's folder"
        )
    with parsing(path):
        result = checked(IfpResult, saved)
        require(len(result.figures.cmc) == len(result.nearest_neighbour_cmc) == CMC_RANKS)
        require(all(0 < far <= 1 and 0 <= tar <= 1 for far, tar in result.figures.rates.roc))
    method = f"IFP on {result.features}, {result.metric}"
    return Subject(name, "ifp", f"{method}. {heading(result)}.", caveats(result), result)
