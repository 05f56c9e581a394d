"""The answers to "same person?" and "who?", for any kind of model."""

import dataclasses
import os
from collections.abc import Callable, Iterable

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.options import Framing
from age_datasets.probes import Probe
from age_datasets.progress import say
from age_datasets.store import load

Gallery = Faces | str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Verification:
    """`same` means that the score is above the threshold."""

    score: float
    same: bool
    threshold: float
    false_accept_rate: float


@dataclasses.dataclass(frozen=True)
class Match:
    person: str
    score: float
    accepted: bool


@dataclasses.dataclass(frozen=True)
class Identification:
    """`person` is the best match, or None for nobody: no score was above the threshold."""

    file: str
    person: str | None = None
    matches: tuple[Match, ...] = ()
    error: str | None = None


def open_gallery(gallery: Gallery, framing: Framing) -> Faces:
    """The gallery in the model's framing. Without people, each file's name stands for one."""
    faces = gallery if isinstance(gallery, Faces) else load(gallery, landmarks=framing.landmarks)
    for skipped in faces.skipped[:1]:
        say(f"{len(faces.skipped)} gallery images left out; {skipped.file}: {skipped.reason}")
    return dataclasses.replace(
        faces, people=np.where(faces.people == "", faces.files, faces.people)
    )


def identify_each(
    probes: Iterable[Probe],
    score: Callable[[np.ndarray], np.ndarray],
    people: np.ndarray,
    threshold: float,
    top: int,
) -> list[Identification]:
    """Rank `people` for each probe; `score` takes a crop, and gives one number per person."""
    if top < 1:
        raise InputError(f"--top must be at least 1, not {top}")
    answers = []
    for probe in probes:
        if probe.crop is None:
            answers.append(Identification(probe.file, error=probe.error))
            continue
        scores = score(probe.crop)
        matches = tuple(
            Match(str(people[best]), float(scores[best]), bool(scores[best] > threshold))
            for best in np.argsort(-scores, kind="stable")[:top]
            if np.isfinite(scores[best])
        )
        person = matches[0].person if matches and matches[0].accepted else None
        answers.append(Identification(probe.file, person, matches))
    return answers
