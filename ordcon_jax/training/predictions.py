"""A run's held-out predictions as a CSV."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from age_datasets.storage.files import write_whole
from ordcon_jax.formatting import spreadsheet_cell
from ordcon_jax.training.engine.run import Run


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
