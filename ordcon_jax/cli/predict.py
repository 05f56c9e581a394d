"""`ordcon predict`."""

import csv
import dataclasses
import functools
import math
import sys
from collections.abc import Sequence

import ordcon_jax
from age_datasets import InputError
from age_datasets.results import Json
from age_datasets.sources.layouts.tabled import PREDICTION_COLUMNS
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.formatting import box_text, quantity, spreadsheet_cell


@dataclasses.dataclass(frozen=True)
class Finding:
    """How faces are found."""

    every_face: bool = True
    """A row for every face in a photo, or only for the dominant one."""
    aligned: bool = False
    """The photos are already crops in the model's framing."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    model: str = positional()
    """A run or a bundle."""
    photos: tuple[str, ...] = positional()
    """Photos or folders of them; for a model of a table or of embeddings, files like its own."""
    csv: bool = False
    """Print CSV."""
    finding: Finding
    output: Output


def run(arguments: Sequence[str]) -> int:
    args = parse(arguments, Arguments, "predict")
    if args.output.json and args.csv:
        raise InputError("--json and --csv both write to stdout: choose one")
    from ordcon_jax.inference.files import estimate_file

    model = ordcon_jax.load(args.model)
    if model.framing or not isinstance(model, ordcon_jax.OrderedModel):
        estimates = model.predict_photos(args.photos, **vars(args.finding))
    else:
        estimates = [one for path in args.photos for one in estimate_file(model, path)]
    name = model.label.name
    key = "value" if name in ("file", "box", *PREDICTION_COLUMNS) else name
    rows = [
        {
            key if field == "value" else field: value
            for field, value in vars(one).items()
            if value is not None and value not in (-math.inf, math.inf)
        }
        for one in estimates
    ]
    if args.csv:
        _write_csv(rows, key)
    else:
        show(
            rows,
            args.output.json,
            functools.partial(_lines, key=key, has_faces=bool(model.framing)),
        )
    return int(all("error" in row for row in rows))


def _lines(rows: list[Json], key: str, has_faces: bool) -> list[str]:
    def cells(row: Json) -> tuple[str, ...]:
        box = box_text(row.get("box"))
        if "error" in row:
            return row["file"], "-", row["error"], box
        width = row.get("high", 0) - row.get("low", 0)
        value, low, high = (quantity(row.get(name), width) for name in (key, "low", "high"))
        return row["file"], value, f"{low} to {high}", box

    titles = (
        ("file", key, "90% interval", "face") if has_faces else ("row", key, "90% interval", "")
    )
    return table([titles, *map(cells, rows)])


def _write_csv(rows: list[Json], key: str) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("file", spreadsheet_cell(key), *PREDICTION_COLUMNS))
    for row in rows:
        size = (row.get("high", 0) - row.get("low", 0)) / 100
        numbers = [
            quantity(row[name], size) if name in row else "" for name in (key, "low", "high")
        ]
        file = spreadsheet_cell(row["file"], is_file=not row["file"].startswith("line "))
        writer.writerow([file, *numbers, *row.get("box", [""] * 4), row.get("error", "")])
