"""Splits that the user states: in list files, or in the source's own split column."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.options import DataOptions
from age_datasets.protocols.file_index import SUFFIX, FileIndex
from age_datasets.protocols.split import Split, counted, join_notes
from age_datasets.sources.columns import find_columns
from age_datasets.sources.labels import part_named, parts_in_name
from age_datasets.sources.listing import list_files
from age_datasets.sources.tables import TABLE_SUFFIXES, find_table, read_table
from age_datasets.sources.text import read_lines
from age_datasets.storage.files import local_path

_PHOTO_NAME = re.compile(rf"[\"']?(.+?{SUFFIX})(?=[\s,;|\"']|$)", re.IGNORECASE)
_FIRST_WORD = re.compile(r"\"([^\"]+)\"|([^\s,;|]+)")
_PARTS = ("train", "val", "test")
_POOL = "trainval"


def read_names(path: Path, index: FileIndex) -> Iterator[str]:
    """A table's file column, or the image that each line starts with, whatever labels follow."""
    if path.suffix.lower() in TABLE_SUFFIXES and (table := find_table(path)):
        yield from (row["file"] for _, row in table.rows())
        return
    for line in read_lines(path):
        if photo := _PHOTO_NAME.match(line):
            yield photo[1]
        elif index.find(line) is not None:
            yield line
        elif (word := _FIRST_WORD.search(line)) and "file" not in find_columns(
            [word[0]], DataOptions(), path
        ):
            yield word[1] or word[2]


def missing_note(missing: int) -> str:
    return counted(missing, "listed images are not in the data")


def own_split(faces: Faces) -> Split:
    """The one fold of the source's split column."""
    assert faces.parts is not None
    stated, places = np.unique(faces.parts, return_inverse=True)
    parts = np.array([part_named(text) or "" for text in stated])[places]
    if (unclear := parts == "").any():
        raise InputError(
            f"the split column says {str(faces.parts[unclear][0])!r} of {faces.files[unclear][0]}: "
            'make it train, val or test, or pass over the column with `protocol="kfold"`'
        )
    if "train" not in parts:
        raise InputError(
            'the split column has no training rows: mend it, or give `protocol="kfold"`'
        )
    train, validation, test = (np.flatnonzero(parts == part) for part in _PARTS)
    return _checked(faces, Split(train, validation, test))


def listed_splits(faces: Faces, lists: Sequence[str]) -> list[Split]:
    """Folds from tables with a split column, or from files named like `train0.txt`, `test0.txt`."""
    index = FileIndex(faces)
    folds: dict[tuple[object, ...], dict[str, list[int | None]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for path in _expand(lists):
        parts = parts_in_name(path.stem)
        is_table = path.suffix.lower() in TABLE_SUFFIXES
        if is_table and (not parts or find_table(path, needs=("file", "split"))):
            fold = folds[_fold_of(path) if len(parts) == 1 else (str(path), ())]
            for line, row in read_table(path, needs=("file", "split")).rows():
                if not (part := part_named(row["split"])):
                    raise InputError(f"{path}, line {line}: the split must be train, val or test")
                fold[part].append(index.find(row["file"]))
        elif len(parts) == 1 or parts == {"train", "val"}:
            part = parts.pop() if len(parts) == 1 else _POOL
            folds[_fold_of(path)][part] += map(index.find, read_names(path, index))
        else:
            raise InputError(f"cannot tell what {path} lists: put train, val or test in its name")
    return [_checked(faces, _fold(folds[key])) for key in sorted(folds)]


def _fold_of(path: Path) -> tuple[object, ...]:
    return str(path.parent), tuple(map(int, re.findall(r"\d+", path.stem)))


def _expand(lists: Sequence[str]) -> list[Path]:
    paths = []
    for path in map(local_path, lists):
        inside = [path / name for name in list_files(path)] if path.is_dir() else None
        paths += [path] if inside is None else [f for f in inside if parts_in_name(f.stem)]
    if not paths:
        raise InputError("this protocol needs its published list files: give them with `lists`")
    return paths


def _fold(listed: dict[str, list[int | None]]) -> Split:
    train, validation, test, pool = (
        np.array(sorted({row for row in listed[part] if row is not None}), int)
        for part in (*_PARTS, _POOL)
    )
    train = np.union1d(train, np.setdiff1d(pool, validation))
    if not len(train) or not len(test):
        raise InputError(
            "a fold's lists name no training or no test image of this data: check that they "
            "belong to it, and that a fold's files share a folder and a number"
        )
    missing = sum(rows.count(None) for rows in listed.values())
    return Split(train, validation, test, note=missing_note(missing))


def _checked(faces: Faces, split: Split) -> Split:
    """Validation must be as new to the model as the test is, or intervals and thresholds fail."""
    rows = {"training": split.train, "validation": split.validation, "test": split.test}
    for first, second in (("training", "validation"), ("training", "test"), ("validation", "test")):
        if len(both := np.intersect1d(rows[first], rows[second])):
            raise InputError(
                f"{len(both)} images, such as {faces.files[both[0]]}, are listed for both {first} "
                f"and {second}: list each once"
            )
    is_copy = np.isin(faces.digests[split.validation], faces.digests[split.train])
    validation = split.validation[~is_copy]
    shared = np.setdiff1d(np.intersect1d(faces.people[validation], faces.people[split.train]), "")
    if len(shared) and not split.overlap(faces).person:
        raise InputError(
            f"{len(shared)} people, such as {shared[0]}, are in both training and validation, so "
            "intervals would be too narrow for new people: keep each in one, or list no validation"
        )
    note = join_notes(
        split.note,
        counted(is_copy.sum(), "copies of training images were left out of validation"),
        counted(len(shared), "people are in both training and validation"),
    )
    return Split(split.train, validation, split.test, note=note)
