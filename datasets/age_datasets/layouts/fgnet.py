"""FG-NET, whose `.pts` files give the pupils."""

import re
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.layouts.entry import Entry, Listed, Point
from age_datasets.layouts.named import list_named, stem
from age_datasets.tables import read_text

_POINTS = 68
_LEFT_PUPIL, _RIGHT_PUPIL = 31, 36  # FG-NET's order is not dlib's


def list_fgnet(root: Path, photos: list[str], files: list[str]) -> list[Listed]:
    """An image without a `.pts` file is left for dlib to align."""
    points = {stem(file): root / file for file in files if file.lower().endswith(".pts")}
    listed = []
    for entry in list_named("fgnet", root, photos):
        if isinstance(entry, Entry) and (path := points.get(stem(entry.file))):
            try:
                entry = entry._replace(eyes=read_pupils(path))
            except InputError:
                entry = Skipped(
                    entry.file, f"{path.name} is not UTF-8 text with 68 points in {{ }}"
                )
        listed.append(entry)
    return listed


def read_pupils(path: Path) -> tuple[Point, Point]:
    body = re.search(r"\{(.*)\}", read_text(path), re.DOTALL)
    try:
        numbers = [float(word.replace(",", ".")) for word in body[1].split()] if body else []
    except ValueError:
        numbers = []
    if len(numbers) != 2 * _POINTS:
        raise InputError(f"{path} does not hold {_POINTS} points between braces")
    points = list(zip(numbers[::2], numbers[1::2], strict=True))
    return points[_LEFT_PUPIL], points[_RIGHT_PUPIL]
