"""A run's split: how it is chosen, and the file that keeps it."""

import dataclasses
import functools
import hashlib
import json
import math

import numpy as np

from age_datasets import Faces, InputError
from age_datasets.errors import parsing, require
from age_datasets.protocols import Protocol, Split
from age_datasets.protocols.split import groups, join_notes
from age_datasets.storage.records import read_json, write_json
from ordcon_jax.evaluation.data import Data
from ordcon_jax.training.config import Splitting
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import Run


class Folds:
    """The data and the folds of the run in a folder, whether it is new or taken up again."""

    def __init__(self, data: Data, splitting: Splitting, run: Run) -> None:
        record = run.record_if_any()
        self.data, self._asked = data.as_stored(record.data if record else None), splitting

    @property
    def splitting(self) -> Splitting:
        """With kfold named. A split column is not: naming it would lift its guards."""
        is_kfold = not self._asked.protocol and self.protocol.name == "kfold"
        return dataclasses.replace(self._asked, protocol="kfold") if is_kfold else self._asked

    @functools.cached_property
    def protocol(self) -> Protocol:
        faces, asked = self.data.faces, self._asked
        if self.data.edition == 1:  # its remaining folds must fit those that it has
            faces = dataclasses.replace(faces, digests=faces.exact_hashes, doubt="")
        return Protocol(
            faces,
            asked.protocol,
            seed=asked.seed,
            validation_fraction=asked.validation_fraction,
            lists=asked.lists,
        )

    def split(self, fold: int, run: Run) -> Split:
        """Today's rules might split otherwise, so a run of the first release keeps its own."""
        is_stored = self.data.edition == 1 and hosts.on_leader(run.split_file.exists)
        return read_split(run) if is_stored else self._thinned(self.protocol[fold], fold)

    def _thinned(self, split: Split, fold: int) -> Split:
        asked, faces = self._asked, self.data.faces
        if asked.label_fraction == 1 and not asked.withheld_labels:
            return split
        people, rng = groups(faces), np.random.default_rng([asked.seed, fold, 1])
        low, high = asked.withheld_labels or (np.inf, np.inf)

        def thinned(rows: np.ndarray) -> np.ndarray:
            everybody = rng.permutation(np.unique(people[rows]))
            some = everybody[: math.ceil(asked.label_fraction * len(everybody))]
            is_withheld = (low <= faces.labels[rows]) & (faces.labels[rows] <= high)
            if not len(left := rows[np.isin(people[rows], some) & ~is_withheld]):
                raise InputError(
                    "no row is left to learn from or validate: narrow `withheld_labels`"
                )
            return left

        note = join_notes(
            split.note,
            f"only {asked.label_fraction:.0%} of the training people were used"
            * (asked.label_fraction < 1),
            f"no {faces.label} from {low:g} to {high:g} was learned" * bool(asked.withheld_labels),
        )
        train, validation = thinned(split.train), thinned(split.validation)
        return dataclasses.replace(split, train=train, validation=validation, note=note)


def protocol_name(splitting: Splitting) -> str:
    """Of a run's stored settings."""
    return splitting.protocol or "lists"


def split_fingerprint(split: Split) -> str:
    return hashlib.sha256(json.dumps(split.to_json()).encode()).hexdigest()[:16]


def write_split(run: Run, split: Split, faces: Faces, learned_from: np.ndarray) -> None:
    seen = {
        "dataset": faces.dataset,
        "digests": faces.exact_hashes[learned_from].tolist(),
        "people": sorted(set(faces.people[learned_from].tolist()) - {""}),
    }
    saved = {"rows": split.to_json(), "seen": seen}
    hosts.on_leader(lambda: write_json(run.split_file, saved, indent=None))


def read_split(run: Run) -> Split:
    saved, record = read_json(run.split_file), run.record()
    with parsing(run.split_file):
        split = Split.from_json(saved["rows"])
        require(split_fingerprint(split) == record.data.fingerprints["split"])
    return split
