"""Keeping part of a set, as IFP's subsets of CACD do."""

import re
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.layouts.entry import Entry, Listed
from age_datasets.options import DataOptions
from age_datasets.progress import say
from age_datasets.tables import clean, read_lines


def select(listed: list[Listed], options: DataOptions) -> list[Listed]:
    if options.keep_people:
        listed = _keep_people(listed, Path(options.keep_people))
    return _one_per_age(listed) if options.one_per_age else listed


def _letters(name: str) -> str:
    """Harry Connick Jr. in a list is Harry_Connick_Jr. in CACD, and 7 is FG-NET's 007."""
    return re.sub(r"[\W_]", "", clean(name)).casefold().lstrip("0")


def _keep_people(listed: list[Listed], path: Path) -> list[Listed]:
    wanted = {_letters(name): name for name in read_lines(path)}
    present = {_letters(entry.person) for entry in listed if isinstance(entry, Entry)}
    absent = [name for key, name in wanted.items() if key not in present]
    if len(absent) == len(wanted):
        raise InputError(f"nobody listed in {path} is in the data: give one name per line")
    if absent:
        say(f"{len(absent)} of the people in {path} are not in the data, such as {absent[0]}")
    return [
        Skipped(entry.file, "not among the people to keep")
        if isinstance(entry, Entry) and _letters(entry.person) not in wanted
        else entry
        for entry in listed
    ]


def _one_per_age(listed: list[Listed]) -> list[Listed]:
    seen = set()
    kept = []
    for entry in listed:
        if isinstance(entry, Entry):
            if not entry.person or entry.age is None:
                raise InputError(f"{entry.file} lacks a person or an age: drop --one-per-age")
            if (key := (entry.person, entry.age)) in seen:
                entry = Skipped(entry.file, "a further image of this person at this age")
            seen.add(key)
        kept.append(entry)
    return kept
