"""The answers to "same person?" and "who?", for any kind of model."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.matching.search_threshold import SearchThreshold
from age_datasets.matching.thresholds import Threshold
from age_datasets.options import DataOptions, Framing
from age_datasets.photos.detection import Box
from age_datasets.photos.probes import Photo, Probe, probes_by_photo, require_crops
from age_datasets.progress import log
from age_datasets.sources.layouts.folders import is_container
from age_datasets.sources.layouts.named import LOOSE_NAMING
from age_datasets.store import open_prepared, prepare

Gallery = Faces | str | os.PathLike[str]

_MOST_CALIBRATION_SCORES = 2**23
_FEWEST_CALIBRATION_PHOTOS = 200
_FEWEST_PEOPLE_OF_A_SET = 10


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


def faces_to_verify(
    first: Photo, second: Photo, framing: Framing, aligned: bool
) -> tuple[np.ndarray, list[list[Probe]]]:
    """The crops of the two dominant faces, and all the faces of each photo."""
    found = list(probes_by_photo([first, second], framing, aligned=aligned, every_face=True))
    if len(found) != 2:
        raise InputError("verify compares two photos: give one file on each side")
    return require_crops(probes[0] for probes in found), found


def open_gallery(gallery: Gallery, framing: Framing, person_column: str | None = None) -> Faces:
    """The gallery in the model's framing. Without people, each file's name stands for one."""
    faces = gallery
    if not isinstance(faces, Faces):
        options = DataOptions(landmarks=framing.landmarks, person_column=person_column)
        faces = _with_sole_person(open_prepared(prepare(faces, options), faces, options), faces)
        for skipped in faces.skipped[:1]:
            log.warning(
                f"{len(faces.skipped)} gallery images left out; {skipped.file}: {skipped.reason}"
            )
    if (faces.people == "").all():
        faces.require_no_doubt()
    return dataclasses.replace(
        faces.framed(framing), people=np.where(faces.people == "", faces.files, faces.people)
    )


def _with_sole_person(faces: Faces, source: str | os.PathLike[str]) -> Faces:
    """A gallery's only folder is a person, unless it is an archive's wrapper or plainly no name."""
    folders = {PurePosixPath(file).parent for file in faces.files.tolist()}
    name, wrapper = min(folders).name, PurePosixPath(os.fspath(source)).name.partition(".")[0]
    is_unnamed = faces.dataset == "photos" or (
        faces.dataset == LOOSE_NAMING and len(set(faces.people)) < _FEWEST_PEOPLE_OF_A_SET
    )
    if len(folders) > 1 or not is_unnamed or name in ("", wrapper) or is_container(name):
        return faces
    return dataclasses.replace(faces, people=np.full(len(faces), name))


def search_threshold(
    pair: Threshold,
    gallery: Faces,
    score: Callable[[np.ndarray], np.ndarray],
    *,
    saturating: bool = False,
) -> SearchThreshold:
    """`score` takes rows of the gallery as probes, and gives a column per person, in name order."""
    owners = np.unique(gallery.people, return_inverse=True)[1]
    images = np.unique(gallery.digests, return_inverse=True)[1]
    most = max(_MOST_CALIBRATION_SCORES // len(gallery), _FEWEST_CALIBRATION_PHOTOS)
    rows = np.sort(np.random.default_rng(0).permutation(len(gallery))[:most])
    own = np.array(score(rows), np.float32)
    probes, copies = np.nonzero(images[rows, None] == images)
    own[probes, owners[copies]] = np.nan
    return SearchThreshold(pair, own, owners[rows], len(gallery), saturating)


def identify_each(
    probes: Iterable[Probe],
    score: Callable[[np.ndarray], np.ndarray],
    people: np.ndarray,
    threshold: SearchThreshold,
    top: int,
) -> list[Identification]:
    """Rank `people` for each probe; `score` takes a crop, and gives one number per person."""
    if top < 1:
        raise InputError(f"`top` must be at least 1, not {top}")
    answers = []
    for probe in probes:
        if probe.crop is None:
            answers.append(Identification(probe.file, error=probe.error, box=probe.box))
            continue
        scores = score(probe.crop)
        limits = threshold(scores)
        matches = tuple(
            Match(
                str(people[at]), float(scores[at]), bool(scores[at] > limits[at]), float(limits[at])
            )
            for at in np.argsort(-scores, kind="stable")[:top]
            if np.isfinite(scores[at])
        )
        person = matches[0].person if matches and matches[0].accepted else None
        answers.append(Identification(probe.file, person, matches, box=probe.box))
    return answers
