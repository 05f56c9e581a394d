"""`ordcon data`."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import age_datasets
from age_datasets import DataOptions, InputError
from age_datasets.results import Json
from age_datasets.store.summary import summarise, write_contact_sheet, write_histogram
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Output, parse, positional
from ordcon_jax.formatting import rows_of

_SKIPPED_SHOWN = 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    source: str = positional()
    """A folder, an archive, a CSV, or `synthetic` for the drawn faces."""
    reading: DataOptions
    contact_sheet: Path | None = None
    """Write a picture of crops, from the lowest label to the highest, to this new .png or .jpg."""
    histogram: Path | None = None
    """Write a histogram of the label to this new .png or .jpg."""
    output: Output


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "data")
    pictures = {args.contact_sheet: write_contact_sheet, args.histogram: write_histogram}
    for path in filter(None, pictures):
        if path.exists() or path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise InputError(f"cannot write {path}: give a new file that ends in .png or .jpg")
    faces = age_datasets.load(args.source, **vars(args.reading))
    for path in filter(None, pictures):
        path.parent.mkdir(parents=True, exist_ok=True)
        pictures[path](faces, path)  # type: ignore[operator]
    show(summarise(faces), args.output.json, _lines)


def _lines(summary: Json) -> Iterator[str]:
    name = "synthetic drawn faces" if summary["synthetic"] else summary["dataset"]
    label, rows = summary["label"], rows_of(summary)
    yield f"{name}: {summary['images']:,} {rows} of {summary['people']:,} named people"
    if extent := summary["label_range"]:
        low, median, high = (f"{value:.10g}" for value in extent)
        yield f"{label} from {low} to {high}, median {median}"
    if summary["columns"]:
        yield f"Inputs: {', '.join(summary['columns'])}"
    counts = {
        "without_label": f"Without {label}",
        "without_person": "Without person",
        "copies": "Copies",
    }
    yield from (f"{title}: {summary[key]:,}" for key, title in counts.items() if summary[key])
    for key in ("genders", "ethnicities"):
        if common := Counter[str](summary[key]).most_common():
            yield f"{key.capitalize()}: " + ", ".join(f"{kind} {n:,}" for kind, n in common)
    if summary["without_person"] == summary["images"]:
        yield f"Without people, it will be split by {rows[:-1]}."
    skipped = summary["skipped"]
    yield f"Left out: {len(skipped):,}"
    yield from (f"  {item['file']}: {item['reason']}" for item in skipped[:_SKIPPED_SHOWN])
    if len(skipped) > _SKIPPED_SHOWN:
        yield "  --json lists them all."
