"""Splits from published list files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.layouts.named import stem
from age_datasets.photos import list_files
from age_datasets.protocols.split import Split
from age_datasets.tables import TABLE_SUFFIXES, clean, read_lines, read_table

_PART = re.compile(r"train|val|test", re.IGNORECASE)
_PHOTO_NAME = re.compile(r"[\"']?(.+?\.(?:jpe?g|png|bmp|tiff?|webp))(?=[\s,;\"']|$)", re.IGNORECASE)


class FileIndex:
    """Finds a listed image by its path or, failing that, by its bare name."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_path: dict[str, int] = {}
        self._by_stem = defaultdict(list)
        for row, file in enumerate(files):
            self._by_path[clean(file)] = row
            self._by_stem[stem(file)].append(row)

    def find(self, name: str) -> int | None:
        parts = clean(name).replace("\\", "/").split("/")
        for start in range(len(parts)):
            if (row := self._by_path.get("/".join(parts[start:]))) is not None:
                return row
        rows = self._by_stem.get(stem(name), [])
        if len(rows) > 1:
            raise InputError(f"{name} could be any of {len(rows)} images: list it with its folder")
        return rows[0] if rows else None

    def find_all(self, names: Iterable[str]) -> tuple[np.ndarray, int]:
        """The rows found, and how many names were not."""
        rows = [self.find(name) for name in names]
        return np.array(sorted({row for row in rows if row is not None}), int), rows.count(None)


def read_names(path: Path) -> list[str]:
    """The image that each line starts with, whatever labels follow it."""
    matches = (_PHOTO_NAME.match(line) for line in read_lines(path))
    return [match[1] for match in matches if match]


def missing_note(missing: int) -> str:
    return f"{missing} listed images are not in the data" if missing else ""


def listed_splits(faces: Faces, lists: Sequence[str]) -> list[Split]:
    """Folds from tables with a split column, or from files named like `train0.txt`, `test0.txt`."""
    folds: dict[tuple[object, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in _expand(lists):
        if parts := list(_PART.finditer(path.stem)):
            numbers = tuple(map(int, re.findall(r"\d+", path.stem)))
            folds[str(path.parent), numbers][parts[-1][0].lower()] += read_names(path)
        elif path.suffix.lower() in TABLE_SUFFIXES:
            for line, row in read_table(path, needs=("file", "split")).rows:
                if not (part := _PART.match(row["split"])):
                    raise InputError(f"{path}, line {line}: the split must be train, val or test")
                folds[str(path), ()][part[0].lower()].append(row["file"])
        else:
            raise InputError(f"cannot tell what {path} lists: put train, val or test in its name")
    index = FileIndex(faces.files.tolist())
    return [_fold(index, folds[key]) for key in sorted(folds)]


def _expand(lists: Sequence[str]) -> list[Path]:
    paths = []
    for path in map(Path, lists):
        inside = [path / name for name in list_files(path)] if path.is_dir() else None
        paths += [path] if inside is None else [file for file in inside if _PART.search(file.stem)]
    if not paths:
        raise InputError("this protocol needs its published list files: give them with --lists")
    return paths


def _fold(index: FileIndex, names: dict[str, list[str]]) -> Split:
    (train, validation, test), missing = zip(
        *(index.find_all(names[part]) for part in ("train", "val", "test")), strict=True
    )
    if not len(train) or not len(test):
        raise InputError(
            "a fold's lists name no training or no test image of this data: check that they "
            "belong to it, and that a fold's files share a folder and a number"
        )
    return Split(train, validation, test, note=missing_note(sum(missing)))
