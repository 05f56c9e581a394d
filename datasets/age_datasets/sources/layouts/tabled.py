"""Sets described by a table: the user's own CSV, and MORPH II's."""

import contextlib
import dataclasses
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.options import NOBODY, DataOptions
from age_datasets.sources import first_edition
from age_datasets.sources.columns import UnusedColumn, doubt_about, lacks_people, no_such_column
from age_datasets.sources.labels import age_in_cell, label, person_key
from age_datasets.sources.layouts.entry import Entry, Listed, Listing
from age_datasets.sources.layouts.folders import FOLDER, folders_of, is_container
from age_datasets.sources.layouts.named import (
    GENDERS,
    LOOSE_NAMING,
    NAMINGS,
    parse_name,
    recognise_names,
)
from age_datasets.sources.listing import list_files
from age_datasets.sources.tables import Table, find_table, read_table
from age_datasets.sources.text import clean

# After the file and the estimate.
PREDICTION_COLUMNS = ("low", "high", "left", "top", "right", "bottom", "error")
MOST_UNUSABLE_ROWS = 250_000

_MORPH_RACES = {"B": "Black", "W": "White", "H": "Hispanic", "A": "Asian", "O": "Other"}
_MOST_WATCHED_COLUMNS, _MOST_WATCHED_ROWS = 50, 200_000


def is_predictions(path: Path) -> bool:
    """The output of `ordcon predict --csv`, which holds guesses and not labels."""
    table = find_table(path)
    if not table or not {*PREDICTION_COLUMNS} <= {*table.header}:
        return False
    if {*table.header[2:]} - {*PREDICTION_COLUMNS, ""}:
        raise InputError(
            f"{path.name} looks like the output of ordcon predict: move it out of the folder or, "
            "if its ages are labels, give it as the source"
        )
    return True


def list_table(path: Path, options: DataOptions) -> Listing:
    """The table's rows, with files taken relative to its folder."""
    table = read_table(path, options)
    if "person" not in table.columns and options.person_column not in (None, NOBODY, FOLDER):
        raise no_such_column(options.person_column, "person_column", table.titles, path)
    if "label" not in table.columns and not options.is_of_ages:
        raise no_such_column(options.label, "label", table.titles, path)
    unused = _watch_unused(table)
    if parts := [place for place, column in unused.items() if column.names_parts]:
        table = dataclasses.replace(table, columns={"split": parts[0]} | table.columns)
    listing = Listing.of("csv", _without_repeats(_rows(table)))
    if not listing.entries and not listing.skipped:
        raise InputError(f"{path} has a header but no rows: add a row for each photo")
    if options.first_edition:
        listing = listing.with_people(first_edition.table_people(e.person for e in listing.entries))
    folders = folders_of([entry.file for entry in listing.entries]) if listing.entries else []
    if options.person_column == FOLDER and "person" not in table.columns:
        listing = listing.with_people(folders)
    listing = _with_names(listing, table, options.dataset)

    title = table.titles[table.columns["person"]] if "person" in table.columns else ""
    if options.person_column or not lacks_people([e.person for e in listing.entries], title):
        return listing
    by_folder = UnusedColumn(FOLDER, (name for name in folders if not is_container(name)))
    return listing._replace(doubt=doubt_about([*unused.values(), by_folder], path))


def _is_morph(table: Table) -> bool:
    return {"idnum", "photo", "race"} <= set(table.header)


def _watch_unused(table: Table) -> dict[int, UnusedColumn]:
    titled = [
        at for at, title in enumerate(table.header) if title and at not in table.columns.values()
    ]
    watched = {at: UnusedColumn(table.titles[at].strip()) for at in titled[:_MOST_WATCHED_COLUMNS]}
    for _, cells in itertools.islice(table.cells(), _MOST_WATCHED_ROWS if watched else 0):
        for place, column in watched.items():
            column.see(cells[place])
    return watched


def _rows(table: Table) -> Iterator[Listed]:
    """Memory is bounded by the photos that exist, however many rows name none."""
    locate, is_morph = _Locator(table.path.parent), _is_morph(table)
    for count, (line, row) in enumerate(table.rows()):
        if count - len(locate.found) > MOST_UNUSABLE_ROWS:
            raise InputError(
                f"over {MOST_UNUSABLE_ROWS:,} rows of {table.path} name no photo that exists, or "
                "repeat one: paths are taken from the table's folder"
            )
        if not (file := row["file"].replace("\\", "/")):
            yield Skipped(f"{table.path.name}, line {line}", "the row names no file")
            continue
        try:
            age, value = _labels_in(row, table)
        except ValueError as error:
            yield Skipped(file, f"line {line}: {error}")
            continue
        person, gender, ethnicity, part = (
            label(row.get(kind, "")) for kind in ("person", "gender", "ethnicity", "split")
        )
        gender = GENDERS.get(gender.lower(), gender.lower())
        ethnicity = _MORPH_RACES.get(ethnicity, ethnicity) if is_morph else ethnicity
        yield Entry(file, locate(file), age, person, gender, ethnicity, part=part, value=value)


def _labels_in(row: dict[str, str], table: Table) -> tuple[float | None, float | None]:
    """The age and the other label. Only the one to be learned has to be readable."""
    if "label" not in row:
        return age_in_cell(row.get("age", "")), None
    age = None
    with contextlib.suppress(ValueError):
        age = age_in_cell(row.get("age", ""))
    return age, table.number_in(row["label"])


def _without_repeats(rows: Iterator[Listed]) -> list[Listed]:
    listed: list[Listed] = []
    rows_of_image: dict[str, list[Entry]] = defaultdict(list)
    for row in rows:
        if isinstance(row, Entry):
            rows_of_image[row.path].append(row)
        else:
            listed.append(row)
    for first, *repeats in rows_of_image.values():
        labels = {(row.age, row.value, person_key(row.person)) for row in (first, *repeats)}
        if len(labels) > 1:
            listed.append(Skipped(first.file, "listed twice with different labels"))
            continue
        parts = dict.fromkeys(row.part for row in (first, *repeats))
        listed.append(first._replace(part=" and ".join(parts)))
        listed += (Skipped(row.file, "listed twice") for row in repeats)
    return listed


def _with_names(listing: Listing, table: Table, dataset: str | None) -> Listing:
    """A public set's names fill the columns that the table lacks, as AgeDB's lacks the person."""
    if _is_morph(table):
        return listing._replace(dataset=dataset or "morph")
    named = dataset or recognise_names([entry.file for entry in listing.entries])
    if named not in NAMINGS:
        return listing
    parsed = ((entry, parse_name(named, entry.file)) for entry in listing.entries)
    pairs = [(entry, name if isinstance(name, Entry) else entry) for entry, name in parsed]
    other_people = _mostly(
        [person_key(a.person) != person_key(b.person) for a, b in pairs if a.person and b.person]
    )
    other_ages = _mostly([a.age != b.age for a, b in pairs if a.age is not None])
    if not dataset and named == LOOSE_NAMING and (other_people or other_ages):
        return listing
    stated = {kind for kind in ("age", "person", "gender", "ethnicity") if _states(listing, kind)}
    absent = {"age", "person", "gender", "ethnicity"} - stated
    entries = [a._replace(**{kind: getattr(b, kind) for kind in absent}) for a, b in pairs]
    return listing._replace(dataset="csv" if other_people else named, entries=entries)


def _states(listing: Listing, kind: str) -> bool:
    return any(getattr(entry, kind) not in (None, "") for entry in listing.entries)


def _mostly(flags: list[bool]) -> bool:
    return sum(flags) > len(flags) / 2


class _Locator:
    """Finds a listed file, also where the table spells it in another case or Unicode form."""

    def __init__(self, root: Path) -> None:
        self.root = os.fspath(root)
        self.found: set[str] = set()
        self.by_spelling: dict[str, list[str]] | None = None

    def __call__(self, file: str) -> str:
        path = self._path(file)
        if not os.path.exists(path):  # noqa: PTH110 (Path's raises for a name that is too long)
            matches = self._spelt_like(file)
            if len(matches) != 1:
                return path
            path = self._path(matches[0])
        self.found.add(path)
        return path

    def _path(self, file: str) -> str:
        return os.path.normpath(os.path.join(self.root, file))  # noqa: PTH118 (faster)

    def _spelt_like(self, file: str) -> list[str]:
        if self.by_spelling is None:
            self.by_spelling = defaultdict(list)
            for name in list_files(Path(self.root)):
                self.by_spelling[clean(name).casefold()].append(name)
        return self.by_spelling.get(clean(os.path.normpath(file)).casefold(), [])
