"""A finished run's `result.json` and `scores.npz`."""

import dataclasses
from typing import Any, Literal

import numpy as np

from age_datasets import Faces
from age_datasets.errors import parsing, require
from age_datasets.protocols.split import by_image_note, join_notes
from age_datasets.storage.records import (
    checked,
    parse_npz,
    read_json,
    read_stored,
    write_json,
    write_npz,
)
from ordcon_jax.evaluation import scoring
from ordcon_jax.evaluation.ordered_scores import Scores
from ordcon_jax.training.engine.run import Run

_PER_IMAGE = ("rows", "truth", "age", "low", "high", "baseline", "model.gap0", "model.gap10")


@dataclasses.dataclass(frozen=True)
class Overlap:
    person: int
    image: int


@dataclasses.dataclass(frozen=True)
class _Context:
    """What a result says beside the figures, which follow from the scores."""

    dataset: str
    synthetic: bool
    skipped: int
    protocol: str
    evaluated_on: Literal["test", "validation"]
    overlap: Overlap
    note: str


@dataclasses.dataclass(frozen=True)
class _FoldContext(_Context):
    fold: int
    steps: int
    validation: dict[str, float]


def write_result(run: Run, result: dict[str, Any], scores: Scores) -> None:
    write_npz(run.scores_file, scores)
    write_json(run.result_file, result)  # last: it marks the run as finished


def read_result(run: Run) -> tuple[dict[str, Any], Scores]:
    """Raises `Damaged` unless the two files agree."""
    result, content = read_json(run.result_file), read_stored(run.scores_file)
    with parsing(run.scores_file):
        scores = parse_npz(content)
        rows = scores["rows"]
        require(rows.dtype.kind == "i" and rows.ndim == 1 and rows.min() >= 0)
        require(all(len(scores[name]) == len(rows) for name in _PER_IMAGE if name in scores))
        require("truth" not in scores or all(scores[name].ndim == 1 for name in scores))
        figures = scoring.summarise(scores)
    with parsing(f"{run.result_file} or {run.scores_file.name}"):
        checked(_Context if "folds" in result else _FoldContext, result)
        for name in figures.keys() & {"images", "mae", "coverage", "interval_width", "rank1"}:
            require(result[name] == figures[name] or np.isclose(result[name], figures[name]))
        require(result.get("validation", {0: 0}))
    return result | figures, scores


def with_image_note(result: dict[str, Any], faces: Faces) -> dict[str, Any]:
    """The first release's results do not say that they were split by image."""
    note = by_image_note(faces.people)
    return result if note in result["note"] else result | {"note": join_notes(result["note"], note)}
