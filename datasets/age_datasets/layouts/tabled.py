"""Sets described by a table: the user's own CSV, and MORPH II's."""

import os
import re
from collections import defaultdict
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import MAX_AGE, Skipped
from age_datasets.layouts.entry import Entry, Listed
from age_datasets.layouts.named import GENDERS
from age_datasets.photos import list_files
from age_datasets.tables import Table, clean

_MORPH_RACES = {"B": "Black", "W": "White", "H": "Hispanic", "A": "Asian", "O": "Other"}
_NOT_GIVEN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}


def is_morph(table: Table) -> bool:
    return {"idnum", "photo", "race"} <= set(table.header)


def list_table(path: Path, table: Table) -> list[Listed]:
    """The table's rows, with files taken relative to its folder."""
    locate = _Locator(path.parent)
    spellings: dict[str, str] = {}
    rows_of_image: dict[str, list[Entry]] = defaultdict(list)
    listed: list[Listed] = []
    for line, row in table.rows:
        file = row["file"].replace("\\", "/")
        if not file:
            listed.append(Skipped(f"{path.name}, line {line}", "the row names no file"))
            continue
        try:
            age = _parse_age(row.get("age", ""))
        except InputError as error:
            listed.append(Skipped(file, f"line {line}: {error}"))
            continue
        person, gender, ethnicity = (
            _label(row, name) for name in ("person", "gender", "ethnicity")
        )
        entry = Entry(
            file,
            locate(file),
            age,
            # Ann and ANN are one person; as two, she could be on both sides of a split.
            person=spellings.setdefault(_person_key(person), person),
            gender=GENDERS.get(gender.lower(), gender.lower()),
            ethnicity=_MORPH_RACES.get(ethnicity, ethnicity) if is_morph(table) else ethnicity,
        )
        rows_of_image[entry.path].append(entry)
    for first, *repeats in rows_of_image.values():
        if any((entry.age, entry.person) != (first.age, first.person) for entry in repeats):
            listed.append(Skipped(first.file, "listed twice with different labels"))
        else:
            listed += [first, *(Skipped(entry.file, "listed twice") for entry in repeats)]
    return listed


def _label(row: dict[str, str], name: str) -> str:
    text = clean(row.get(name, ""))
    # Na is a given name; NA is a missing value.
    return "" if text.casefold() in _NOT_GIVEN and text != "Na" else text


def _person_key(person: str) -> str:
    """A spreadsheet turns 007 into 7, and a data frame turns 7 into 7.0."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", person.casefold())


def _parse_age(cell: str) -> float | None:
    text = clean(cell).casefold()
    if text in _NOT_GIVEN:
        return None
    number = re.fullmatch(r"'?\+?(\d*[.,]?\d+(?:e[+-]?\d+)?) ?(?:y|yo|yrs?|years?)?", text)
    if not number or (age := float(number[1].replace(",", "."))) > MAX_AGE:
        raise InputError(f"the age {cell!r} is not a number of years from 0 to {MAX_AGE}")
    return age


class _Locator:
    """Finds a listed file, also where the table spells it in another case or Unicode form."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.by_spelling: dict[str, list[str]] | None = None

    def __call__(self, file: str) -> str:
        path = os.path.normpath(self.root / file)
        if Path(path).exists():
            return path
        if self.by_spelling is None:
            self.by_spelling = defaultdict(list)
            for name in list_files(self.root):
                self.by_spelling[clean(name).casefold()].append(name)
        matches = self.by_spelling.get(clean(os.path.normpath(file)).casefold(), [])
        return os.path.normpath(self.root / matches[0]) if len(matches) == 1 else path
