"""The user's own photos: a folder per person, or no labels at all."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import MAX_AGE, Skipped
from age_datasets.sources.labels import ages_in_name, person_key
from age_datasets.sources.layouts.entry import Entry, Listed
from age_datasets.sources.layouts.named import LOOSE_NAMING, parse_name
from age_datasets.sources.text import clean

FOLDER = "folder"  # as `person_column`: each photo's folder names its person

_CONTAINER = re.compile(
    r"((part|album|batch|chunk|dis[ck]|fold|folder|set|split|shard|train(ing)?|val(id(ation)?)?"
    r"|test(ing)?|image|img|photo|picture|pic|crop(ped)?|aligned|raw|original|data|gallery|age"
    r"|male|female|men|women|young|old|adult|child(ren)?|jpe?g|png|fgnet|morph|agedb|cacd|utkface"
    r")s?[\W\d_]*|(faces?|people)[\W_]*)+",
    re.IGNORECASE,
)
_FEWEST_PEOPLE_OF_A_SET = 5


def is_container(folder: str) -> bool:
    """Named like `images`, `train` or `part2`, and not like a person."""
    return bool(_CONTAINER.fullmatch(folder))


def folders_of(files: Sequence[str]) -> list[str]:
    """Each file's folder, less what all of them share."""
    parents = [file.rpartition("/")[0] for file in files]
    top = os.path.commonpath([f"/{parent}" for parent in parents]).lstrip("/")
    return [parent.lstrip("/").removeprefix(top).strip("/") for parent in parents]


def has_person_folders(photos: list[str], named: str | None) -> bool:
    """Whether the folders name the people, and do so otherwise than a public set's file names."""
    folders = folders_of(photos)
    distinct = set(folders) - {""}
    if named is None:
        if len(distinct) > 1 and all(map(is_container, distinct)):
            raise InputError(
                f'folders such as {min(distinct)} may not be people: give `dataset="folders"` if '
                'they are, `dataset="photos"` if they are not, or list the photos in a CSV'
            )
        return bool(distinct)
    if len(distinct) < 2 or any("/" in folder for folder in distinct):
        return False
    by_folder = defaultdict(list)
    for folder, photo in zip(folders, photos, strict=True):
        if isinstance(entry := parse_name(named, photo), Entry):
            by_folder[folder].append(entry)
    return not all(_leaves_people_to_names(*item, named) for item in by_folder.items() if item[0])


def _leaves_people_to_names(folder: str, entries: list[Entry], named: str) -> bool:
    people = {person_key(entry.person) for entry in entries}
    return (
        people == {person_key(folder)}
        or is_container(folder)
        or {f"{entry.age:g}" for entry in entries} == {person_key(folder)}
        or (len(people) >= _FEWEST_PEOPLE_OF_A_SET and named != LOOSE_NAMING)
    )


def list_photos(root: Path, photos: list[str]) -> list[Listed]:
    return [_entry(root, file, "", None) for file in photos]


def list_folders(root: Path, photos: list[str], named: str | None) -> list[Listed]:
    """Each photo's person is the name of its folder. A public set's names still give the age."""
    folders = folders_of(photos)
    if not any(folders):
        folders = [(root / photos[0]).parent.name] * len(photos)
    listed: list[Listed] = []
    for file, person in zip(photos, folders, strict=True):
        if "/" in person:
            raise InputError(
                f"cannot tell whose photo {file} is: keep one level of folders, one per person, "
                'or list the photos in a CSV (`dataset="photos"` takes them without people)'
            )
        homeless = Skipped(file, "in no person's folder")
        listed.append(_entry(root, file, clean(person), named) if person else homeless)
    return listed


def _entry(root: Path, file: str, person: str, named: str | None) -> Listed:
    path = f"{root}/{file}"
    if (
        named
        and named != LOOSE_NAMING
        and isinstance(entry := parse_name(named, file, path), Entry)
    ):
        return entry._replace(person=person)
    ages = set(ages_in_name(file.rpartition("/")[2]))
    age = ages.pop() if len(ages) == 1 else None
    if age is not None and age > MAX_AGE:
        return Skipped(file, f"the age in its name is over {MAX_AGE}")
    return Entry(file, path, age, person)
