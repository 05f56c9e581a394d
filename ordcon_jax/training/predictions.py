"""A run's held-out predictions, and their CSV."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from age_datasets.storage.files import write_whole
from ordcon_jax.formatting import spreadsheet_cell
from ordcon_jax.inference.flax_models import FlaxOrdered
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.inference.ordered import Prediction
from ordcon_jax.training.engine import sharing
from ordcon_jax.training.engine.run import Run

_ROWS_AT_A_TIME = 2**14


def estimate_columns(label: str, truth: Any, value: Any, low: Any, high: Any) -> dict[str, Any]:
    return {f"true_{label}": truth, f"predicted_{label}": value, "low": low, "high": high}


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


def estimate_rows(
    model: FlaxOrdered, inputs: Inputs, rows: np.ndarray, stride: int | None = None
) -> tuple[Prediction, np.ndarray]:
    """On all hosts, a block at a time. It also returns the features of every `stride`th row."""
    answers, sample = [], []
    for places in np.array_split(np.arange(len(rows)), -(-len(rows) // _ROWS_AT_A_TIME)):
        features = sharing.encode(model.encoder, model.variables, inputs, rows[places])
        answers.append(model.estimate(features))
        sample.append(features["ordered"][places % (stride or len(rows)) == 0])
    return Prediction(*np.concatenate(answers, axis=1)), np.concatenate(sample)
