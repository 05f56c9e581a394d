"""Reading tables and lists as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from age_datasets.errors import InputError

MAX_TEXT_BYTES = 200_000_000
TABLE_SUFFIXES = (".csv", ".tsv")

_HEADER_SEARCH_ROWS = 20
_COLUMN_NAMES = {
    "file": ("file", "filename", "filepath", "path", "image", "imagepath", "photo"),
    "age": ("age", "ageyears", "years"),
    "person": ("person", "personid", "identity", "subject", "subjectid", "idnum", "name"),
    "gender": ("gender", "sex"),
    "ethnicity": ("ethnicity", "race"),
    "split": ("split",),
}


class Table(NamedTuple):
    """Rows keyed by the names in `_COLUMN_NAMES`, each with its line number."""

    header: list[str]
    rows: list[tuple[int, dict[str, str]]]


def clean(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    visible = re.sub("[\x00\u200b\u200e\u200f\u2060\ufeff]", "", text)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is not a file: check the path")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB: split it")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def read_lines(path: Path) -> list[str]:
    """The lines that are neither blank nor `#` comments."""
    lines = map(clean, read_text(path).splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def read_table(path: Path, needs: Collection[str] = ("file",)) -> Table:
    """Read a table whose header, perhaps below a title, has the columns in `needs`."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=False
        )
        try:
            for _, cells in zip(range(_HEADER_SEARCH_ROWS), reader, strict=False):
                header = [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]
                columns = _find_columns(header, path)
                if len(header) > 1 and all(name in columns for name in needs):
                    rows = [(reader.line_num, row) for row in reader if row != cells]
                    return Table(header, _name_cells(rows, columns, len(header), path))
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}; mend that line") from None
    raise InputError(f"{path} has no header with {', '.join(needs)}: start it with file,age,person")


def _find_columns(header: list[str], path: Path) -> dict[str, int]:
    columns = {}
    for column, spellings in _COLUMN_NAMES.items():
        if spelling := next((name for name in spellings if name in header), None):
            if header.count(spelling) > 1:
                raise InputError(f"{path} has two columns named {spelling}: rename one")
            columns[column] = header.index(spelling)
    return columns


def _name_cells(
    rows: list[tuple[int, list[str]]], columns: dict[str, int], width: int, path: Path
) -> list[tuple[int, dict[str, str]]]:
    named = []
    for line, cells in rows:
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, line {line} has more cells than the header: quote any value with a comma"
            )
        cells += [""] * (width - len(cells))
        row = {name: cells[index].strip() for name, index in columns.items()}
        if any("\n" in value for value in row.values()):
            raise InputError(f"{path}, line {line} ends a value of several lines: check its quotes")
        if any(row.values()):
            named.append((line, row))
    return named
