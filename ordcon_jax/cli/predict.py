"""`ordcon predict`."""

import csv
import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from tyro.conf import Positional

import ordcon_jax
from age_datasets import InputError
from age_datasets.sources.layouts.tabled import PREDICTION_COLUMNS
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import Aligned, EveryFace, Json, parse
from ordcon_jax.formatting import box_text, printable

_YEARS = ("age", "low", "high")


@dataclasses.dataclass(frozen=True)
class Arguments:
    model: Positional[str]
    """A run or a bundle."""
    photos: Positional[tuple[str, ...]]
    """Photos, or folders of them."""
    every_face: EveryFace = True
    aligned: Aligned = False
    json: Json = False
    csv: bool = False
    """Print CSV."""


def run(arguments: Sequence[str]) -> int:
    args = parse(arguments, Arguments, "predict")
    if not args.photos:
        raise InputError("no photos were given: name them after the model")
    if args.json and args.csv:
        raise InputError("--json and --csv both write to stdout: choose one")
    model = ordcon_jax.load(args.model)
    estimates = model.predict_age(args.photos, aligned=args.aligned, every_face=args.every_face)
    rows = [
        {key: value for key, value in vars(one).items() if value is not None} for one in estimates
    ]
    if args.csv:
        _write_csv(rows)
    else:
        show(rows, args.json, _lines)
    return int(all("error" in row for row in rows))


def _lines(rows: list[dict[str, Any]]) -> list[str]:
    def cells(row: dict[str, Any]) -> tuple[str, ...]:
        box = box_text(row.get("box"))
        if "error" in row:
            return row["file"], "-", row["error"], box
        return row["file"], f"{row['age']:.1f}", f"{row['low']:.1f} to {row['high']:.1f}", box

    return table([("file", "age", "90% interval", "face"), *map(cells, rows)])


def _write_csv(rows: list[dict[str, Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(PREDICTION_COLUMNS)
    for row in rows:
        years = [f"{row[key]:.2f}" if key in row else "" for key in _YEARS]
        writer.writerow(
            [_as_text(row["file"]), *years, *row.get("box", [""] * 4), row.get("error", "")]
        )


def _as_text(name: str) -> str:
    """A spreadsheet would run a name like =SUM(A1).jpg; as ./=SUM(A1).jpg it is the same file.

    A name without a suffix could be taken for a number or a date.
    """
    name = printable(name)
    risky = name.lstrip().startswith(("=", "+", "-", "@")) or not name[-1:].isalpha()
    return f"./{name}" if risky and not name.startswith("/") else name
