"""Evaluation protocols, as seeded index sets."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.options import ProtocolName
from age_datasets.protocols import morph
from age_datasets.protocols.file_index import FileIndex
from age_datasets.protocols.lists import (
    listed_splits,
    missing_note,
    own_split,
    read_names,
)
from age_datasets.protocols.split import (
    NO_ROWS,
    Split,
    counted,
    deal,
    groups,
    join_notes,
    require_share,
    set_aside,
)
from age_datasets.sources.labels import part_named
from age_datasets.storage.files import local_path

__all__ = ["Protocol", "Split"]

KFOLD_FOLDS = 5
_NAMES = ", ".join(get_args(ProtocolName))


class Protocol:
    """The folds of a protocol: `len(protocol)` of them, and `protocol[k]` is a `Split`.

    Unless published lists name the validation images, they are whole people taken out of the
    fold's training people. Without a name, the protocol is the source's own split column if it
    has one, and otherwise "kfold".
    """

    def __init__(
        self,
        faces: Faces,
        name: ProtocolName | None = None,
        *,
        seed: int = 0,
        validation_fraction: float = 0.15,
        lists: Sequence[str] = (),
    ) -> None:
        faces.require_no_doubt()
        if lists and name not in (None, "lists", "agedb", "morph-ii", "morph-iii"):
            raise InputError(f'the {name} protocol takes no list files: use `protocol="lists"`')
        self.faces, self.seed, self._is_named = faces, seed, bool(name or lists)
        self.name: ProtocolName = name or ("lists" if lists or _states_split(faces) else "kfold")
        self.validation_fraction = validation_fraction
        self._group = groups(faces)
        self._folds, self._outline = self._plan(lists)

    def __len__(self) -> int:
        return self._folds

    def __iter__(self) -> Iterator[Split]:
        return (self[fold] for fold in range(len(self)))

    def __getitem__(self, fold: int) -> Split:
        if not 0 <= fold < len(self):
            raise InputError(f"{self.name} has no fold {fold}: choose from 0 to {len(self) - 1}")
        split = self._outline(fold)
        if len(split.validation):
            return split
        candidates = split.train
        if self.name == "loio":  # the probe's person stays in training
            candidates = candidates[self._group[candidates] != self._group[fold]]
        rng = np.random.default_rng([self.seed, fold])
        validation = set_aside(candidates, self._group, self.validation_fraction, rng)
        return dataclasses.replace(
            split, train=np.setdiff1d(split.train, validation), validation=validation
        )

    def _plan(self, lists: Sequence[str]) -> tuple[int, Callable[[int], Split]]:
        faces, rng = self.faces, np.random.default_rng(self.seed)
        match self.name:
            case "kfold":
                by_name = (faces.people != "").all()
                keys, order = (faces.people, None) if by_name else (self._group, rng)
                fold = deal(keys, KFOLD_FOLDS, order)
                return KFOLD_FOLDS, lambda k: self._hold_out_share(fold == k, len(np.unique(keys)))
            case "lopo":
                faces.require_people()
                people, everyone = np.unique(faces.people), np.arange(len(faces))
                return len(people), lambda k: dataclasses.replace(
                    self._hold_out(faces.people == people[k]), gallery=everyone
                )
            case "loio":
                return len(faces), self._hold_out_image
            case "all":
                splits = [Split(np.arange(len(faces)), NO_ROWS, NO_ROWS)]
            case "morph-i":
                splits = morph.setting_i(self._group, rng)
            case "morph-ii":
                splits = self._listed_subsets(lists) if lists else morph.setting_ii(faces, rng)
            case "morph-iii" if not lists:
                splits = morph.setting_iii(faces, rng)
            case "morph-id-1":
                splits = morph.identity_setting(faces, 10_000, rng)
            case "morph-id-2":
                splits = morph.identity_setting(faces, 3_000, rng)
            case "lists" | "agedb" if not lists and _states_split(faces):
                splits = [own_split(faces) if self._is_named else self._leak_free(own_split(faces))]
            case "lists" | "agedb" | "morph-iii":
                splits = listed_splits(faces, lists)
            case _:
                raise InputError(f"there is no protocol {self.name}: choose from {_NAMES}")
        return len(splits), splits.__getitem__

    def _hold_out(self, is_test: np.ndarray) -> Split:
        """Copies of a test image, filed under somebody else, are used on neither side."""
        is_copy = np.isin(self.faces.digests, self.faces.digests[is_test])
        return Split(np.flatnonzero(~is_copy), NO_ROWS, np.flatnonzero(is_test))

    def _hold_out_share(self, is_test: np.ndarray, dealt: int) -> Split:
        split, count = self._hold_out(is_test), len(self.faces)
        require_share(len(split.train), count, 1 - -(-dealt // KFOLD_FOLDS) / dealt, "training")
        require_share(len(split.test), count, dealt // KFOLD_FOLDS / dealt, "the test")
        return split

    def _leak_free(self, split: Split) -> Split:
        """A split that nobody has named as the protocol keeps the default's promises."""
        faces = self.faces
        if overlap := split.overlap(faces).person:
            raise InputError(
                f"{overlap:,} test images in the split column show a person who is on the other "
                'side too: give `protocol="lists"` to follow it anyway, or `protocol="kfold"`'
            )
        train, validation = (
            rows[~np.isin(faces.digests[rows], faces.digests[split.test])]
            for rows in (split.train, split.validation)
        )
        copies = len(split.train) + len(split.validation) - len(train) - len(validation)
        note = counted(copies, "copies of test images were left out")
        return Split(train, validation, split.test, note=join_notes(split.note, note))

    def _hold_out_image(self, row: int) -> Split:
        split = self._hold_out(np.arange(len(self.faces)) == row)
        return dataclasses.replace(split, gallery=split.train)

    def _listed_subsets(self, lists: Sequence[str]) -> list[Split]:
        index = FileIndex(self.faces)
        subsets = [index.find_all(read_names(local_path(path), index)) for path in lists]
        if len(subsets) != 2 or not all(len(rows) for rows, _ in subsets):
            raise InputError(
                "morph-ii takes two lists of this data's images, S1 and S2, as `lists`"
            )
        return [
            dataclasses.replace(morph.train_on(rows, self.faces), note=missing_note(missing))
            for rows, missing in subsets
        ]


def _states_split(faces: Faces) -> bool:
    stated = set() if faces.parts is None else set(faces.parts.tolist()) - {""}
    return any(part_named(text) != "train" for text in stated)
