"""The split that a run saves, with enough about its images to recognise them in other data."""

import hashlib
import json
from typing import NamedTuple

import numpy as np

from age_datasets import Faces
from age_datasets.files import read_json, write_json
from age_datasets.protocols import Split
from ordcon_jax.training import hosts
from ordcon_jax.training.run import Run


class Seen(NamedTuple):
    """The images and people that a run trained on."""

    dataset: str
    digests: list[str]
    people: list[str]

    def images_in(self, faces: Faces) -> np.ndarray:
        return np.isin(faces.digests, self.digests)

    def people_in(self, faces: Faces) -> np.ndarray:
        """Names mean the same only within one kind of data set."""
        return np.isin(faces.people, self.people) & (faces.dataset == self.dataset)


def split_fingerprint(split: Split) -> str:
    return hashlib.sha256(json.dumps(split.to_json()).encode()).hexdigest()[:16]


def write_split(run: Run, split: Split, faces: Faces, learned_from: np.ndarray) -> None:
    people = sorted(set(faces.people[learned_from].tolist()) - {""})
    seen = Seen(faces.dataset, faces.digests[learned_from].tolist(), people)
    saved = {"rows": split.to_json(), "seen": seen._asdict()}
    hosts.on_leader(lambda: write_json(run.split_file, saved, indent=None))


def read_split(run: Run) -> tuple[Split, Seen]:
    saved = read_json(run.split_file)
    return Split.from_json(saved["rows"]), Seen(**saved["seen"])
