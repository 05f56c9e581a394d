"""One fold's index sets, and how validation people are set aside."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.results import Json
from age_datasets.sources.labels import person_key

NO_ROWS = np.zeros(0, dtype=int)


@dataclasses.dataclass(frozen=True)
class Overlap:
    """How many test images show a person, or are a copy of an image, seen in training."""

    person: int
    image: int


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Row numbers into a `Faces`.

    Attributes:
        gallery: What test images are matched against, where it is not the other test images.
        note: Any departure from the published protocol.
    """

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    gallery: np.ndarray | None = None
    note: str = ""

    def to_json(self) -> Json:
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in vars(self).items()
        }

    @classmethod
    def from_json(cls, saved: Json) -> "Split":
        rows: dict[str, Any] = {
            name: np.array(value, dtype=int)
            for name, value in saved.items()
            if isinstance(value, list)
        }
        return cls(**(saved | rows))

    def overlap(self, faces: Faces) -> Overlap:
        seen = np.concatenate([self.train, self.validation])
        names, owners = np.unique(faces.people, return_inverse=True)
        people = np.array([person_key(name) for name in names.tolist()])[owners]
        return Overlap(
            int(np.isin(people[self.test], np.setdiff1d(people[seen], "")).sum()),
            int(np.isin(faces.digests[self.test], faces.digests[seen]).sum()),
        )


def counted(count: int, what: str) -> str:
    return f"{count} {what}" if count else ""


def join_notes(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def by_image_note(faces: Faces) -> str:
    """What a result must say where its overlap of people cannot be known."""
    people, unit = faces.people, "row" if faces.columns else "image"
    if not (unknown := (people == "").sum()):
        return ""
    which = "no person is known" if unknown == len(people) else f"{unknown:,} have no known person"
    return f"split by {unit}: {which}, so somebody may be on both sides"


def require_share(rows: int, of: int, asked: float, part: str) -> None:
    """Refuse a part that a huge person, or a chain of copies, has left far from its share."""
    if rows < of * asked * (1 / 2 if part == "training" else 1 / 8):
        raise InputError(
            f"{part} would get {rows:,} of {of:,} rows, far from the {asked:.0%} asked for, "
            "because one person, or one group that shares copies, holds most of them: mend the "
            "names, remove placeholders, or state the split yourself"
        )


def groups(faces: Faces) -> np.ndarray:
    """A number per image, shared by all images of one person and all copies of one image."""
    _, image = np.unique(faces.digests, return_inverse=True)
    names, person = np.unique(faces.people, return_inverse=True)
    known = faces.people != ""
    nodes = len(faces) + len(names)
    links = sparse.coo_array(
        (np.ones(known.sum()), (image[known], len(faces) + person[known])), shape=(nodes, nodes)
    )
    _, component = sparse.csgraph.connected_components(links, directed=False)
    return component[image]


def deal(keys: np.ndarray, folds: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """Each row's fold, with the distinct keys dealt in turn: in sorted order, or shuffled."""
    distinct, position = np.unique(keys, return_inverse=True)
    if len(distinct) < folds:
        raise InputError(
            f"{folds} folds need {folds} people or distinct images, and there are "
            f'{len(distinct)}: add data, or use `protocol="all"`'
        )
    return (position if rng is None else rng.permutation(len(distinct))[position]) % folds


def set_aside(
    rows: np.ndarray, group: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """The rows of a random share of the groups: two groups where there are four or more."""
    distinct = np.unique(group[rows])
    if len(distinct) < 2:
        raise InputError(
            "training and validation need a person, a group or a distinct image each: add more"
        )
    count = np.clip(round(fraction * len(distinct)), 1 + (len(distinct) >= 4), len(distinct) - 1)
    chosen = rows[np.isin(group[rows], rng.permutation(distinct)[:count])]
    share = count / len(distinct)
    require_share(len(rows) - len(chosen), len(rows), 1 - share, "training")
    require_share(len(chosen), len(rows), min(share, fraction), "validation")
    return chosen
