"""`ordcon predict`."""

import csv
import dataclasses
import functools
import io
import math
from collections.abc import Iterable, Sequence

from age_datasets import InputError
from age_datasets.results import Json
from age_datasets.sources.layouts.tabled import PREDICTION_COLUMNS
from ordcon_jax.cli.opening import Opening
from ordcon_jax.cli.output import show_each, table
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.cli.pictures import Drawing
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
    """A run, a bundle or an ONNX export."""
    photos: tuple[str, ...] = positional()
    """Photos or folders of them; for a model of a table or of embeddings, files like its own."""
    csv: bool = False
    """Print CSV."""
    finding: Finding
    drawing: Drawing
    opening: Opening
    output: Output


def run(arguments: Sequence[str]) -> int:
    args = parse(arguments, Arguments, "predict")
    if args.output.json and args.csv:
        raise InputError("--json and --csv both write to stdout: choose one")
    from ordcon_jax.inference.files import estimate_file

    pictures, model = args.drawing.pictures(args.photos), args.opening.model(args.model)
    if model.framing or model.task != "ordered":
        estimates = model.predict_lazily(args.photos, **vars(args.finding))
    elif pictures:
        raise InputError("this model was not trained on photos: leave out `draw`")
    else:
        estimates = [one for path in args.photos for one in estimate_file(model, path)]
    name = model.label.name
    key = "value" if name in ("file", "box", *PREDICTION_COLUMNS) else name
    rows: Iterable[Json] = (
        {
            key if field == "value" else field: value
            for field, value in vars(one).items()
            if value is not None and value not in (-math.inf, math.inf)
        }
        for one in estimates
    )
    if pictures:
        rows = pictures.drawing(rows, lambda row: "{} ({})".format(*_answer(row, key)))
    lines = functools.partial(_lines, key=key, has_faces=bool(model.framing))
    return show_each(
        rows, args.output.json, functools.partial(_csv, key=key) if args.csv else lines
    )


def _answer(row: Json, key: str) -> tuple[str, str]:
    width = row.get("high", 0) - row.get("low", 0)
    value, low, high = (quantity(row.get(name), width) for name in (key, "low", "high"))
    return value, f"{low} to {high}"


def _lines(rows: list[Json], is_first: bool, key: str, has_faces: bool) -> list[str]:
    def cells(row: Json) -> tuple[str, ...]:
        answer = ("-", row["error"]) if "error" in row else _answer(row, key)
        return row["file"], *answer, box_text(row.get("box"))

    titles = (
        ("file", key, "90% interval", "face") if has_faces else ("row", key, "90% interval", "")
    )
    return table([titles, *map(cells, rows)])[not is_first :]


def _csv(rows: list[Json], is_first: bool, key: str) -> list[str]:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    if is_first:
        writer.writerow(("file", spreadsheet_cell(key), *PREDICTION_COLUMNS))
    for row in rows:
        size = (row.get("high", 0) - row.get("low", 0)) / 100
        numbers = [
            quantity(row[name], size) if name in row else "" for name in (key, "low", "high")
        ]
        file = spreadsheet_cell(row["file"], is_file=not row["file"].startswith("line "))
        writer.writerow([file, *numbers, *row.get("box", [""] * 4), row.get("error", "")])
    return text.getvalue().split("\n")[:-1]
