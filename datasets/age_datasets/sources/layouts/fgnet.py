"""FG-NET, whose `.pts` files give the pupils, the nose tip and the mouth's corners."""

import re
from collections import Counter
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.sources.layouts.entry import Listed, Listing, Point
from age_datasets.sources.layouts.named import stem
from age_datasets.sources.text import raw_lines

_POINTS = 68
_FIVE = (31, 36, 67, 48, 54)  # FG-NET's order is not dlib's


def with_points(listing: Listing, root: Path, files: list[str]) -> Listing:
    """An image without a `.pts` file of its own is left for dlib to align."""
    points = {stem(file): root / file for file in files if file.lower().endswith(".pts")}
    photos_named = Counter(stem(entry.file) for entry in listing.entries)
    listed: list[Listed] = [*listing.skipped]
    for entry in listing.entries:
        path = points.get(stem(entry.file)) if photos_named[stem(entry.file)] == 1 else None
        try:
            listed.append(entry._replace(points=read_points(path)) if path else entry)
        except InputError:
            reason = f"{path and path.name} is not UTF-8 text with 68 points in {{ }}"
            listed.append(Skipped(entry.file, reason))
    return Listing.of(listing.dataset, listed, listing.doubt)


def read_points(path: Path) -> tuple[Point, ...]:
    body = re.search(r"\{(.*)\}", "".join(raw_lines(path)), re.DOTALL)
    try:
        numbers = [float(word.replace(",", ".")) for word in body[1].split()] if body else []
    except ValueError:
        numbers = []
    if len(numbers) != 2 * _POINTS:
        raise InputError(f"{path} does not hold {_POINTS} points between braces")
    points = list(zip(numbers[::2], numbers[1::2], strict=True))
    return tuple(points[number] for number in _FIVE)
