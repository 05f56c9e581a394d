"""The answers to "same person?" and "who?", for any kind of model."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from age_datasets.errors import InputError
from age_datasets.matching.thresholds import Threshold
from age_datasets.options import Framing
from age_datasets.photos.boxes import Box
from age_datasets.photos.probes import Photo, Probe, probes_by_photo, require_crops


@dataclasses.dataclass(frozen=True)
class Verification:
    """`same` means that the score is above the threshold.

    Attributes:
        boxes: Of the face that was compared in each photo, which is its dominant one.
        faces: How many faces each photo has.
    """

    score: float
    same: bool
    threshold: float
    false_accept_rate: float
    boxes: tuple[Box | None, ...] = (None, None)
    faces: tuple[int, ...] = (1, 1)

    @classmethod
    def of(cls, score: float, threshold: Threshold, found: Sequence[list[Probe]]) -> "Verification":
        boxes, faces = tuple(probes[0].box for probes in found), tuple(map(len, found))
        rule = threshold.score, threshold.false_accept_rate
        return cls(score, score > threshold.score, *rule, boxes, faces)


@dataclasses.dataclass(frozen=True)
class Match:
    """`accepted` means that the score is above this person's threshold for this face."""

    person: str
    score: float
    accepted: bool
    threshold: float


@dataclasses.dataclass(frozen=True)
class Identification:
    """One face. `person` is the best match, or None for nobody: that match was not accepted."""

    file: str
    person: str | None = None
    matches: tuple[Match, ...] = ()
    error: str | None = None
    box: Box | None = None

    @classmethod
    def of(
        cls, probe: Probe, people: Sequence[str], scores: np.ndarray, limits: np.ndarray, top: int
    ) -> "Identification":
        """From each person's score and threshold."""
        least = np.partition(scores, -(top := min(top, len(scores))))[-top]
        best = np.flatnonzero((scores >= least) & np.isfinite(scores))
        matches = tuple(
            Match(people[at], float(scores[at]), bool(scores[at] > limits[at]), float(limits[at]))
            for at in best[np.argsort(-scores[best], kind="stable")[:top]]
        )
        person = matches[0].person if matches and matches[0].accepted else None
        return cls(probe.file, person, matches, box=probe.box)


def faces_to_verify(
    first: Photo, second: Photo, framing: Framing, aligned: bool
) -> tuple[np.ndarray, list[list[Probe]]]:
    """The crops of the two dominant faces, and all the faces of each photo."""
    found = list(probes_by_photo([first, second], framing, aligned=aligned, every_face=True))
    if len(found) != 2:
        raise InputError("verify compares two photos: give one file on each side")
    return require_crops(probes[0] for probes in found), found
