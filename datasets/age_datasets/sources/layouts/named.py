"""Public sets that carry their labels in file names."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from age_datasets.faces import MAX_AGE, Skipped
from age_datasets.sources.layouts.entry import Entry, Listed
from age_datasets.sources.text import clean

GENDERS = {"m": "male", "f": "female"}
_UTKFACE_GENDERS = {"0": "male", "1": "female"}
_UTKFACE_RACES = {"0": "White", "1": "Black", "2": "Asian", "3": "Indian", "4": "Other"}


class _Naming(NamedTuple):
    pattern: str
    example: str


# In the order in which they are tried.
NAMINGS = {
    "fgnet": _Naming(r"(?P<person>\d{3})a(?P<age>\d\d)[a-z]?\.\w+", "001A02.JPG"),
    "morph": _Naming(
        r"(?P<person>\d{5,6})_\d{1,2}(?P<gender>[mf])(?P<age>\d\d)\.\w+", "900001_0M54.JPG"
    ),
    "utkface": _Naming(
        r"(?P<age>\d{1,3})_(?P<gender>\d)_(?:(?P<race>\d)?_)?\d{14,}\D.*",
        "25_0_1_20170116220224657.jpg.chip.jpg",
    ),
    "agedb": _Naming(
        r"\d+_(?P<person>.+)_(?P<age>\d{1,3})_(?P<gender>[mf])\.\w+", "0_MariaCallas_35_f.jpg"
    ),
    "cacd": _Naming(
        r"(?P<age>[1-9]\d)_(?P<person>.*[^\W\d_].*)_0\d{3}\.\w+", "14_Aaron_Johnson_0001.jpg"
    ),
}
LOOSE_NAMING = "cacd"  # it also fits 12_IMG_0034.jpg and 18_Birthday_0001.jpg
_CAMERA_WORD = re.compile(
    r"(img|image|dsc[fn]?|pxl|gopr|dji|pict?|picture|photo|scan|frame|face|shot)[\W\d_]*",
    re.IGNORECASE,
)


def _match(dataset: str, file: str) -> re.Match[str] | None:
    name = unicodedata.normalize("NFC", file.rpartition("/")[2])
    return re.fullmatch(NAMINGS[dataset].pattern, name, re.IGNORECASE)


def recognise_names(files: list[str]) -> str | None:
    """The public set that most of these names belong to."""
    sample = files[:: max(1, len(files) // 500)]
    folders = {file.rpartition("/")[0] for file in sample}
    for dataset in NAMINGS:
        matches = [match for file in sample if (match := _match(dataset, file))]
        if dataset == LOOSE_NAMING:
            matches = [match for match in matches if not _CAMERA_WORD.fullmatch(match["person"])]
            matches *= len({match["person"] for match in matches}) >= len(folders)
        if len(matches) > len(sample) / 2:
            return dataset
    return None


def parse_name(dataset: str, file: str, path: str = "") -> Listed:
    match = _match(dataset, file)
    if not match or int(match["age"]) > MAX_AGE:
        return Skipped(file, f"not named like {NAMINGS[dataset].example}")
    labels = {name: value or "" for name, value in match.groupdict().items()}
    return Entry(
        file,
        path,
        age=int(labels["age"]),
        person=clean(labels.get("person", "")),
        gender=(GENDERS | _UTKFACE_GENDERS).get(labels.get("gender", "").lower(), ""),
        ethnicity=_UTKFACE_RACES.get(labels.get("race", ""), ""),
    )


def list_named(dataset: str, root: Path, photos: Iterable[str]) -> list[Listed]:
    return [parse_name(dataset, file, f"{root}/{file}") for file in photos]


def stem(file: str) -> str:
    """What stays the same between copies of a set: the name, without folder, suffix or case."""
    return clean(PurePosixPath(file.replace("\\", "/")).stem).casefold()
