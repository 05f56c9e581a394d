"""A model's result, and a finished run's `result.json`, `scores.npz` and `predictions.csv`."""

import dataclasses

import numpy as np

from age_datasets import Faces
from age_datasets.errors import parsing, require
from age_datasets.protocols import Split
from age_datasets.results import Json, Record, if_known, inline
from age_datasets.storage.records import (
    checked,
    parse_npz,
    read_json,
    read_stored,
    write_json,
    write_npz,
)
from ordcon_jax.evaluation.scorer import Scores
from ordcon_jax.evaluation.scoring import SCORERS, Context
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.labels import AGE, Label
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.predictions import ESTIMATE, write_predictions
from ordcon_jax.training.trainer import Course

_PER_ROW = ("rows", "truth", ESTIMATE, "low", "high", "baseline", "model.gap0", "model.gap10")
_OF_AGE = {"name": AGE.name, "unit": AGE.unit, "tolerance": AGE.tolerance}
# What its result need not say.
_OF_FIT: Json = {"dataset": "arrays", "synthetic": False, "skipped": 0, "note": ""}
_OF_FIT |= {"overlap": {"person": 0, "image": 0}}


@dataclasses.dataclass(frozen=True)
class Spread:
    """Over a cross-validation's folds, each weighed alike. The paper prints the mean."""

    mean_over_folds: dict[str, float]
    std_over_folds: dict[str, float]
    folds: list[dict[str, int | float | None]]


@dataclasses.dataclass(frozen=True)
class MegaFace:
    rank1: float
    pairs: int
    distractors: int
    skipped: int


@dataclasses.dataclass(frozen=True)
class Result(Record):
    """Its JSON is flat, so `result["mae"]` is `result.figures.errors.mae`.

    Attributes:
        task: "ordered", "identity" or "pairs". JSON says "age" for an ordered label that is age.
        figures: `OrderedFigures`, `IdentityFigures` or `PairFigures`.
        course: Of a model that has just been trained.
        spread: Of a cross-validation.
    """

    task: str
    label: Label
    context: Context = inline()
    figures: Record = inline()
    course: Course | None = inline(default=None)
    spread: Spread | None = inline(default=None)
    megaface: MegaFace | None = if_known()

    def under(self, protocol: str, fold: int) -> "Result":
        context = dataclasses.replace(self.context, protocol=protocol, fold=fold)
        return dataclasses.replace(self, context=context)

    def to_json(self) -> Json:
        keys = super().to_json() | {"label": self.label.name, "unit": self.label.unit}
        keys |= {"tolerance": self.label.tolerance} if "cs5" in keys else {}
        if (self.task, self.label) == ("ordered", AGE):
            keys["task"] = AGE.name
            keys |= {"training_median_age": keys["training_median"]} if self.course else {}
        return keys


def score_split(model: FlaxModel, faces: Faces, split: Split) -> tuple[Result, Scores]:
    """The test rows or, where the protocol holds out none, the validation rows."""
    scorer, context = SCORERS[model.task], Context.of(model.lineage, faces, split)
    context = context.made_by(model.details.config)
    scores = scorer.score(model, faces, getattr(split, context.evaluated_on), split)
    return Result(model.task, model.label, context, scorer.summarise(scores, model.label)), scores


def write_result(run: Run, result: Result, scores: Scores, faces: Faces) -> None:
    files = {"row" if faces.columns else "file": faces.files[scores["rows"]]}
    write_predictions(run, files | SCORERS[result.task].predictions(scores, faces))
    write_npz(run.scores_file, scores)
    saved = {key: value for key, value in result.items() if key != "resumed_from_step"}
    write_json(run.result_file, saved)  # last: it marks the run as finished


def read_result(run: Run) -> tuple[Result, Scores]:
    """Raises `Damaged` unless the JSON and the scores agree."""
    saved, content, record = read_json(run.result_file), read_stored(run.scores_file), run.record()
    task, both = run.settings(Config, record).task, f"{run.result_file} or {run.scores_file.name}"
    with parsing(both):
        about = {
            "name": saved.get("label"),
            "unit": saved.get("unit"),
            "tolerance": saved.get("tolerance"),
        }
        is_age = record.data.options.is_of_ages if record.data.source else about == _OF_AGE
        label = AGE if is_age else checked(Label, about)
    saved = _OF_FIT | saved if record.kind == "fit" else saved
    with parsing(run.scores_file):
        scores = parse_npz(content)
        rows = scores["rows"]
        require(rows.dtype.kind == "i" and rows.ndim == 1 and rows.min() >= 0)
        require(all(len(scores[name]) == len(rows) for name in _PER_ROW if name in scores))
        require("truth" not in scores or all(scores[name].ndim == 1 for name in scores))
        figures = SCORERS[task].summarise(scores, label)
    with parsing(both):
        for name in figures.keys() & {"images", "mae", "coverage", "interval_width", "rank1"}:
            require(saved[name] == figures[name] or np.isclose(saved[name], figures[name], atol=0))
        result = Result(task, label, checked(Context, saved).made_by(record.config), figures)
        if record.kind == "fit":
            return result, scores
        require(result.context.protocol)
        if record.kind == "crossval":
            return dataclasses.replace(result, spread=checked(Spread, saved)), scores
        course = checked(Course, {"training_median": saved.get("training_median_age")} | saved)
        require(course.validation and result.context.fold is not None)
    return dataclasses.replace(result, course=course), scores
