"""Keeping part of a set, as IFP's subsets of CACD do."""

from collections.abc import Sequence
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.options import DataOptions
from age_datasets.progress import log
from age_datasets.sources.labels import person_key
from age_datasets.sources.text import read_lines
from age_datasets.storage.files import local_path


def select(people: Sequence[str], ages: Sequence[float | None], options: DataOptions) -> list[str]:
    """For each row, why the options leave it out, or ""."""
    wanted = (
        _people_to_keep(people, local_path(options.keep_people)) if options.keep_people else None
    )
    reasons, seen = [], set()
    for person, age in zip(people, ages, strict=True):
        if wanted is not None and person not in wanted:
            reasons.append("not among the people to keep")
        elif options.one_per_age and (not person or age is None):
            raise InputError("an image lacks a person or an age: drop `one_per_age`")
        elif options.one_per_age and (person, age) in seen:
            reasons.append("a further image of this person at this age")
        else:
            reasons.append("")
        seen.add((person, age))
    return reasons


def _people_to_keep(people: Sequence[str], path: Path) -> set[str]:
    wanted = {key: name for name in read_lines(path) if (key := person_key(name))}
    keys = {person: person_key(person) for person in set(people)}
    absent = sorted(wanted[key] for key in wanted.keys() - keys.values())
    if len(absent) == len(wanted):
        raise InputError(f"nobody listed in {path} is in the data: give one name per line")
    if absent:
        log.warning(
            f"{len(absent)} of the people in {path} are not in the data, such as {absent[0]}"
        )
    return {person for person, key in keys.items() if key in wanted}
