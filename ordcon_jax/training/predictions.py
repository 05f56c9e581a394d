"""A run's held-out predictions, and their CSV."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from age_datasets.metrics.estimates import Errors
from age_datasets.storage.files import write_whole
from ordcon_jax.formatting import spreadsheet_cell
from ordcon_jax.inference.flax_models import FlaxOrdered
from ordcon_jax.labels import Label
from ordcon_jax.losses import divergence
from ordcon_jax.training.engine import sharing
from ordcon_jax.training.engine.run import Run

# The estimates' key in `scores.npz`, whatever the label.
ESTIMATE = "age"

_ROWS_AT_A_TIME = 2**14
_MOST_DIV_ROWS = 20_000


def estimate_columns(label: str, scores: Mapping[str, np.ndarray]) -> dict[str, Any]:
    titles = {"truth": f"true_{label}", ESTIMATE: f"predicted_{label}"}
    return {titles.get(name, name): scores[name] for name in ("truth", ESTIMATE, "low", "high")}


def write_predictions(run: Run, columns: Mapping[str, Iterable[Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet_cell, columns))
    cells = (
        [spreadsheet_cell(cell, is_file=title.endswith("file")) for cell in column]
        for title, column in columns.items()
    )
    writer.writerows(zip(*cells, strict=True))
    write_whole(run.predictions_file, text.getvalue().encode())


def score_rows(
    model: FlaxOrdered, inputs: Any, rows: np.ndarray, truth: np.ndarray, method: str = "infer"
) -> dict[str, np.ndarray]:
    """What `scores.npz` holds, on all hosts and a block at a time. `method` is the encoder's."""
    answers, sample = [], []
    stride = -(-len(rows) // _MOST_DIV_ROWS)  # it takes every pair
    for places in np.array_split(np.arange(len(rows)), -(-len(rows) // _ROWS_AT_A_TIME)):
        features = sharing.encode(model.encoder, model.variables, inputs, rows[places], method)
        answers.append(model.estimate(features))
        sample.append(features["ordered"][places % stride == 0])
    ranks = np.unique(truth[::stride], return_inverse=True)[1]
    div = [divergence(np.concatenate(sample), ranks)] * bool(ranks.any())
    return dict(zip((ESTIMATE, "low", "high"), np.concatenate(answers, axis=1), strict=True)) | {
        "rows": rows,
        "truth": truth,
        "baseline": np.full(len(rows), model.baseline),
        "div": np.array(div, float),
    }


def errors_of(scores: Mapping[str, np.ndarray], label: Label) -> Errors:
    answer = scores[ESTIMATE], scores["low"], scores["high"]
    return Errors.of(scores["truth"], answer, scores["baseline"], label.tolerance)
