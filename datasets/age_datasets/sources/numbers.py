"""A table of numbers as a data set: one row per example, and no photos."""

import array
import dataclasses
import hashlib
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import MAX_AGE, Faces, Skipped
from age_datasets.options import NOBODY, NUMBERS, DataOptions
from age_datasets.sources.columns import UnusedColumn, doubt_about, no_such_column, plain
from age_datasets.sources.labels import label, unify_people
from age_datasets.sources.layouts.selection import select
from age_datasets.sources.tables import TEXT_SUFFIXES, Table, find_table, find_titled

# Such a column numbers the rows, and would give away the label of a sorted table.
_ROW_NAME = re.compile(r"#?|id|index|idx|row.?(name|id|number|num)?s?|unnamed: \d+", re.IGNORECASE)
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_IDENTIFIER = re.compile(r".*([\W_][iI][dD]|[a-z]I[dD])")
_FEWEST_SUMMED = 5


def holds_numbers(path: Path, options: DataOptions) -> bool:
    """A table is of photos unless it is said not to be, or has a stated label and no file."""
    if not path.name.lower().endswith(TEXT_SUFFIXES) or not path.is_file():
        return False
    is_stated = options.dataset == NUMBERS
    return is_stated or bool(options.label and not options.dataset and not find_table(path))


def read_numbers(path: Path, options: DataOptions) -> Faces:
    """Every column is an input, except for the label, people, a split and the rows' names."""
    table = find_titled(path, [options.label_name], options, "give `label` one of its columns")
    if "person" not in table.columns and options.person_column not in (None, NOBODY):
        raise no_such_column(options.person_column, "person_column", table.titles, path)
    target = table.place_of(options.label_name)
    places = _input_places(table, options, target)
    text_places = [table.columns.get(kind) for kind in ("person", "split")]
    files, (people, parts), numbers, summaries = _read(table, [target, *places], text_places)
    people = unify_people(people)

    reasons = np.array(_gaps(numbers, [table.titles[at] for at in (target, *places)]), object)
    if options.is_of_ages:
        reasons[(numbers[:, 0] < 0) | (numbers[:, 0] > MAX_AGE)] = f"its age is not 0-{MAX_AGE}"
    if len(numbers) > _FEWEST_SUMMED and np.allclose(
        numbers[-1], np.nansum(numbers[:-1], 0), 1e-3, 0
    ):
        reasons[-1] = "it is the total of the other rows"
    whole = np.flatnonzero(reasons == "")
    reasons[whole] = select([people[row] for row in whole], numbers[whole, 0].tolist(), options)
    if not (kept := reasons == "").any():
        raise InputError(f"{path} has no usable row{f': {reasons[0]}' if files else ''}")
    numbers, names, nothing = numbers[kept], np.array(files), np.full(kept.sum(), "")
    hashes = _hashes(numbers)
    identifiers = [
        UnusedColumn(table.titles[at].strip(), map(str, column))
        for at, column in zip(places, numbers[:, 1:].T, strict=True)
        if _IDENTIFIER.fullmatch(table.titles[at].strip())
    ]
    return Faces(
        images=np.zeros((len(numbers), 0, 0, 3), np.uint8),
        ages=np.where(options.is_of_ages, numbers[:, 0], np.nan).astype(np.float32),
        people=np.array(people, str)[kept],
        files=names[kept],
        genders=nothing,
        ethnicities=nothing,
        digests=hashes,
        dataset=NUMBERS,
        skipped=tuple(map(Skipped, names[~kept].tolist(), reasons[~kept])) + summaries,
        embeddings=numbers[:, 1:],
        parts=np.array([label(part) for part in parts], str)[kept],
        doubt="" if any(people) or options.person_column else doubt_about(identifiers, path),
        label=options.label_name,
        values=None if options.is_of_ages else numbers[:, 0],
        columns=tuple(table.titles[at].strip() for at in places),
    )


def read_columns(path: Path, titles: Sequence[str]) -> tuple[list[str], np.ndarray, list[str]]:
    """Each row's name, its numbers in these columns, and why it is unusable or else ""."""
    table = find_titled(path, titles, DataOptions(), "the model needs every column that it learned")
    files, _, numbers, _ = _read(table, [table.place_of(title) for title in titles], [])
    return files, numbers, _gaps(numbers, titles)


def _input_places(table: Table, options: DataOptions, target: int) -> list[int]:
    for title in options.drop_columns:
        if plain(title) not in table.header:
            raise no_such_column(title, "drop_columns", table.titles, table.path)
    roles = {target, *(table.columns.get(kind) for kind in ("person", "split", "file"))}
    roles.update(map(table.place_of, options.drop_columns))
    places = [
        place
        for place, title in enumerate(table.titles)
        if place not in roles and not _ROW_NAME.fullmatch(title.strip())
    ]
    if not places:
        raise InputError(f"{table.path} has no column to learn from: add one, or a `file` column")
    return [table.place_of(table.titles[place]) for place in places]  # it refuses repeated titles


def _read(
    table: Table, places: list[int], text_places: list[int | None]
) -> tuple[list[str], list[list[str]], np.ndarray, tuple[Skipped, ...]]:
    """The rows' names, text columns and numbers, with NaN for an empty cell; the rows of totals."""
    named = [at for at, title in enumerate(table.titles) if _ROW_NAME.fullmatch(title.strip())]
    name_place = table.columns.get("file", named[0] if named else None)
    table = dataclasses.replace(table, columns={str(at): at for at in range(len(table.titles))})
    files, summaries, numbers = [], [], array.array("d")
    text: list[list[str]] = [[] for _ in text_places]
    for line, cells in table.cells():
        if not any(cells):
            continue
        if _SUMMARY.fullmatch(next(filter(None, cells))):
            summaries.append(Skipped(f"line {line}", "it sums up the other rows"))
            continue
        files.append((name_place is not None and cells[name_place]) or f"line {line}")
        for column, place in zip(text, text_places, strict=True):
            column.append("" if place is None else cells[place])
        for place in places:
            try:
                number = table.number_in(cells[place])
            except ValueError as error:
                title = table.titles[place].strip()
                raise InputError(
                    f"{table.path}, line {line}: the {title} {error}; mend it, or leave the column "
                    f'out with `drop_columns="{title}"`'
                ) from None
            numbers.append(math.nan if number is None else number)
    return files, text, np.frombuffer(numbers).reshape(-1, len(places)), tuple(summaries)


def _gaps(numbers: np.ndarray, titles: Sequence[str]) -> list[str]:
    missing = np.isnan(numbers)
    reasons = np.array([f"it has no {title.strip()}" for title in titles], object)
    return np.where(missing.any(-1), reasons[missing.argmax(-1)], "").tolist()


def _hashes(numbers: np.ndarray) -> np.ndarray:
    """Equal rows are copies, unless the columns take so few values that most rows repeat."""
    rows = [row.tobytes() for row in numbers + 0.0]
    if len(set(rows)) < len(rows) / 2:
        rows = [row + str(place).encode() for place, row in enumerate(rows)]
    return np.array([hashlib.sha256(row).hexdigest()[:24] for row in rows])
