"""Reading tables as people and spreadsheets save them, a row at a time."""

import csv
import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.options import DataOptions
from age_datasets.sources.columns import find_columns, plain
from age_datasets.sources.labels import decimal_mark, number_in_cell
from age_datasets.sources.listing import PHOTO_SUFFIXES
from age_datasets.sources.text import raw_lines

TABLE_SUFFIXES = (".csv", ".tsv")
TEXT_SUFFIXES = (*TABLE_SUFFIXES, ".txt")

_HEADER_SEARCH_ROWS = 20
_NOTATION_ROWS = 2000


@dataclasses.dataclass(frozen=True)
class Table:
    """`columns` gives the place of each known kind of column; the header ends at `header_line`."""

    path: Path
    delimiter: str
    header_line: int
    titles: list[str]
    columns: dict[str, int]

    @functools.cached_property
    def header(self) -> list[str]:
        return [plain(title) for title in self.titles]

    def number_in(self, cell: str) -> float | None:
        return number_in_cell(cell, self._decimal_mark, self.delimiter)

    @functools.cached_property
    def _decimal_mark(self) -> str:
        rows = itertools.islice(self.cells(), _NOTATION_ROWS)
        return decimal_mark(cell for _, cells in rows for cell in cells)

    def place_of(self, title: str) -> int:
        """Titles that differ only in case or punctuation, such as x and X, must match exactly."""
        places = [at for at, own in enumerate(self.header) if own == plain(title)]
        if len(places) > 1:
            places = [at for at in places if self.titles[at].strip() == title.strip()]
        if len(places) != 1:
            raise InputError(f"{self.path} has two columns named {title}: rename one")
        return places[0]

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line number, and its known cells by kind."""
        for line, cells in self.cells():
            row = {kind: cells[place] for kind, place in self.columns.items()}
            if any(row.values()):
                yield line, row

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.titles)
        for line, written in _records(self.path, self.delimiter):
            if line <= self.header_line or written == self.titles or written == ["```"]:
                continue
            cells = [cell.strip() for cell in written]
            if "\n" in "".join(cells):
                self._check_line_breaks(line, cells)
            if any(cells[width:]):
                raise InputError(
                    f"{self.path}, line {line} has more cells than the header: quote any value "
                    "with a comma"
                )
            yield line, cells + [""] * (width - len(cells))

    def _check_line_breaks(self, line: int, cells: list[str]) -> None:
        """A note may have several lines, unless they are rows that a stray quote has swallowed."""
        for place, cell in enumerate(cells):
            for more in cell.lower().splitlines()[1:]:
                names_photo = any(suffix in more for suffix in PHOTO_SUFFIXES)
                if place in self.columns.values() or (names_photo and self.delimiter in more):
                    raise InputError(
                        f"{self.path}, line {line} starts a value that runs on into the next rows: "
                        "check its quotes"
                    )


def read_table(
    path: Path, options: DataOptions | None = None, needs: Collection[str] = ("file",)
) -> Table:
    if table := find_table(path, options, needs):
        return table
    raise InputError(
        f"{path} has no header with {', '.join(needs)}: start it with file,age,person or, for a "
        "table of numbers, name the column to learn with `label`"
    )


def find_table(
    path: Path, options: DataOptions | None = None, needs: Collection[str] = ("file",)
) -> Table | None:
    """The table whose header, perhaps below a title, has the columns in `needs`."""
    for delimiter, line, cells in _possible_headers(path):
        columns = find_columns(cells, options or DataOptions(), path)
        if len(cells) > 1 and all(kind in columns for kind in needs):
            return Table(path, delimiter, line, cells, columns)
    return None


def find_titled(path: Path, titles: Sequence[str], options: DataOptions, cure: str) -> Table:
    """The table whose header has all these titles: the widest, if several rows do."""

    def missing(cells: list[str]) -> list[str]:
        header = set(map(plain, cells))
        return [title for title in titles if plain(title) not in header]

    delimiter, line, cells = min(
        _possible_headers(path),
        key=lambda header: (len(missing(header[2])), -len(header[2])),
        default=(",", 1, []),
    )
    if absent := missing(cells):
        raise InputError(
            f"{path} has no column {absent[0]}, only {', '.join(cells)[:200] or 'nothing'}: {cure}"
        )
    return Table(path, delimiter, line, cells, find_columns(cells, options, path))


def _possible_headers(path: Path) -> Iterator[tuple[str, int, list[str]]]:
    for delimiter in ",;\t|":
        for line, cells in itertools.islice(_records(path, delimiter), _HEADER_SEARCH_ROWS):
            yield delimiter, line, cells


def _records(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each with the line that it starts on."""
    reader = csv.reader(raw_lines(path), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; check its quotes") from None
