"""`ordcon data`."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tyro.conf import OmitArgPrefixes, Positional

import age_datasets
from age_datasets import DataOptions, InputError
from age_datasets.store.summary import summarise, write_age_histogram, write_contact_sheet
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Json, parse
from ordcon_jax.formatting import Result

_SKIPPED_SHOWN = 20


@dataclasses.dataclass(frozen=True)
class Arguments:
    source: Positional[str]
    """A folder, an archive, a CSV, or `synthetic` for the drawn faces."""
    reading: OmitArgPrefixes[DataOptions]
    contact_sheet: Path | None = None
    """Write a picture of crops, from the youngest to the oldest, to this new .png or .jpg."""
    histogram: Path | None = None
    """Write a histogram of the ages to this new .png or .jpg."""
    json: Json = False


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "data")
    pictures = {args.contact_sheet: write_contact_sheet, args.histogram: write_age_histogram}
    for path in filter(None, pictures):
        if path.exists() or path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise InputError(f"cannot write {path}: give a new file that ends in .png or .jpg")
    faces = age_datasets.load(args.source, **vars(args.reading))
    for path in filter(None, pictures):
        path.parent.mkdir(parents=True, exist_ok=True)
        pictures[path](faces, path)  # type: ignore[operator]
    show(summarise(faces), args.json, _lines)


def _lines(summary: Result) -> Iterator[str]:
    name = "synthetic drawn faces" if summary["synthetic"] else summary["dataset"]
    yield f"{name}: {summary['images']:,} images of {summary['people']:,} named people"
    if summary["age_min"] is not None:
        yield f"Ages {summary['age_min']} to {summary['age_max']}, median {summary['age_median']}"
    for key in ("without_age", "without_person", "copies"):
        if summary[key]:
            yield f"{key.replace('_', ' ').capitalize()}: {summary[key]:,}"
    for key in ("genders", "ethnicities"):
        if counts := Counter[str](summary[key]).most_common():
            yield f"{key.capitalize()}: " + ", ".join(f"{label} {n:,}" for label, n in counts)
    if summary["without_person"] == summary["images"]:
        yield "Without people, it will be split by image."
    skipped = summary["skipped"]
    yield f"Left out: {len(skipped):,}"
    yield from (f"  {item['file']}: {item['reason']}" for item in skipped[:_SKIPPED_SHOWN])
    if len(skipped) > _SKIPPED_SHOWN:
        yield "  --json lists them all."
