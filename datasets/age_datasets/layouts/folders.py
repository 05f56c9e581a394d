"""The user's own photos: a folder per person, or no labels at all."""

import os
import re
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import MAX_AGE, Skipped
from age_datasets.layouts.entry import Entry, Listed
from age_datasets.tables import clean

# A bare number is more often a counter than an age.
_AGE_IN_NAME = re.compile(r"(?<![a-z])age[ _-]?(\d+(?:\.\d+)?)", re.IGNORECASE)


def list_photos(root: Path, photos: list[str]) -> list[Listed]:
    return [_entry(root, file, person="") for file in photos]


def list_folders(root: Path, photos: list[str]) -> list[Listed]:
    """Each photo's person is the name of its folder."""
    parents = [file.rpartition("/")[0] for file in photos]
    top = os.path.commonpath(parents)
    listed: list[Listed] = []
    for file, parent in zip(photos, parents, strict=True):
        person = parent.removeprefix(top).strip("/")
        if "/" in person:
            raise InputError(
                f"cannot tell whose photo {file} is: keep one level of folders, one per person, "
                "or list the photos in a CSV (--dataset photos takes them without people)"
            )
        listed.append(
            _entry(root, file, clean(person)) if person else Skipped(file, "in no person's folder")
        )
    return listed


def _entry(root: Path, file: str, person: str) -> Listed:
    match = _AGE_IN_NAME.search(file.rpartition("/")[2])
    age = float(match[1]) if match else None
    if age is not None and age > MAX_AGE:
        return Skipped(file, f"the age in its name is over {MAX_AGE}")
    return Entry(file, f"{root}/{file}", age, person)
