"""Ten-fold verification on fixed pairs: AgeDB-30's text form, and CACD-VS's file names."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.protocols.file_index import SUFFIX, FileIndex
from age_datasets.sources.layouts.named import stem
from age_datasets.sources.text import read_lines
from age_datasets.storage.files import local_path

CACD_VS = "cacd-vs"

_FOLDS = 10
_CACD_FOLD_PAIRS = 400
_NAME = r"\"?(.+?\.[a-z][a-z0-9]{2,3}|[^\s,;\"]+)\"?"
_PAIR_LINE = re.compile(
    rf"{_NAME}[\s,;]+{_NAME}[\s,;]+\"?(-1|0|1|true|false)\"?[,;]*",
    re.IGNORECASE,
)


class Pairs(NamedTuple):
    """Rows of a `Faces`. `missing` counts the listed pairs with an image that it lacks."""

    left: np.ndarray
    right: np.ndarray
    same: np.ndarray
    fold: np.ndarray
    missing: int


def read_pairs(source: str, faces: Faces) -> Pairs:
    """From a file of `left right flag` lines in ten equal runs, or from "cacd-vs" file names."""
    listed = _cacd_pairs(faces) if source == CACD_VS else _listed_pairs(local_path(source))
    index = FileIndex(faces)
    rows = [(index.find(left), index.find(right), *rest) for left, right, *rest in listed]
    found = np.array([row for row in rows if None not in row], dtype=int).reshape(-1, 4)
    if len(set(found[:, 3])) < 2:
        raise InputError(
            f"{source} names pairs of this data in under two folds: check that it is this data's"
        )
    left, right, same, fold = found.T
    return Pairs(left, right, same.astype(bool), fold, len(rows) - len(found))


def _listed_pairs(path: Path) -> list[tuple[str, str, bool, int]]:
    pairs = []
    for line in read_lines(path):
        if match := _PAIR_LINE.fullmatch(line):
            pairs.append((match[1], match[2], match[3].lower() in ("1", "true")))
        elif pairs or re.search(rf"{SUFFIX}\b", line, re.IGNORECASE):  # else a heading
            raise InputError(f"{path} has the line {line!r}: write each as `left right 0` or `1`")
    return [(*pair, place * _FOLDS // len(pairs)) for place, pair in enumerate(pairs)]


def _cacd_pairs(faces: Faces) -> list[tuple[str, str, bool, int]]:
    names = [*faces.files, *(skipped.file for skipped in faces.skipped)]
    matches = (re.fullmatch(r"(\d{4})_[01]", stem(name)) for name in names)
    pairs = []
    for number in sorted({int(match[1]) for match in matches if match}):
        fold, place = divmod(number, _CACD_FOLD_PAIRS)
        same = place < _CACD_FOLD_PAIRS // 2
        pairs.append((f"{number:04}_0.jpg", f"{number:04}_1.jpg", same, fold))
    return pairs


def fold_accuracies(scores: np.ndarray, pairs: Pairs) -> np.ndarray:
    """Each fold's accuracy, at the threshold that is best on the other folds."""
    from sklearn.metrics import roc_curve  # slow to import

    accuracies = []
    for fold in np.unique(pairs.fold):
        held = pairs.fold == fold
        same = pairs.same[~held]
        far, tar, thresholds = roc_curve(same, scores[~held], drop_intermediate=False)
        best = int(np.argmax(tar * same.sum() - far * (~same).sum()))
        threshold = thresholds[best : best + 2].mean()
        accuracies.append(np.mean((scores[held] >= threshold) == pairs.same[held]))
    return np.array(accuracies)
