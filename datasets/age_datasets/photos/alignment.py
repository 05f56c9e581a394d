"""Aligning a source's images on all cores."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import joblib
import numpy as np
from PIL import Image

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.options import Framing
from age_datasets.photos.copies import signature
from age_datasets.photos.cropping import crop_face, crop_whole
from age_datasets.photos.decoding import Decoded, decode
from age_datasets.photos.detection import DETECTORS, find_faces
from age_datasets.progress import track
from age_datasets.sources.layouts import Entry
from age_datasets.threads import in_threads

_FEWEST_WORTH_WORKERS = 100


class Aligned(NamedTuple):
    """`closeness` is the distance of the eyes, as a share of the photo's mean side."""

    image: np.ndarray
    hash: str
    signature: np.ndarray
    points: np.ndarray
    closeness: float


def align_all(
    entries: Sequence[Entry], framing: Framing, first_edition: bool = False
) -> Iterator[Aligned | Skipped]:
    """One result per entry, in order."""
    detects = framing.landmarks != "none" and any(entry.points is None for entry in entries)
    if detects:
        DETECTORS[framing.landmarks].load()
    align = functools.partial(_align, framing=framing, current=not first_edition)
    if (
        detects
        and len(entries) >= _FEWEST_WORTH_WORKERS
        and DETECTORS[framing.landmarks].holds_lock
    ):
        results = joblib.Parallel(-1, return_as="generator")(map(joblib.delayed(align), entries))
    else:
        results = in_threads(align, entries)
    return track(results, "Aligning", len(entries))


def crop_again(
    entries: Sequence[Entry], points: np.ndarray, framing: Framing
) -> Iterator[tuple[np.ndarray, str]]:
    """Each entry's crop by the points that were found before, and its photo's hash."""

    def crop(entry: Entry, points: np.ndarray) -> tuple[np.ndarray, str]:
        photo, stored = _read(entry, framing)
        if framing.landmarks == "none":
            return crop_whole(photo, framing), _hash(stored)
        return crop_face(photo, points, framing), _hash(stored)

    results = in_threads(lambda face: crop(*face), zip(entries, points, strict=True))
    return track(results, "Cropping", len(entries))


def _align(entry: Entry, framing: Framing, current: bool) -> Aligned | Skipped:
    try:
        photo, stored = _read(entry, framing)
        if not current:
            photo = _as_first_read(entry, stored)
        if framing.landmarks == "none":
            image, upright, points = crop_whole(photo, framing), stored, np.zeros((2, 2))
        else:
            search = {"every_face": False, "may_turn": current}
            points = np.array(
                entry.points or find_faces(photo, framing.landmarks, **search)[0].points
            )
            image = crop_face(photo, points, framing, refuse=current)
            turns = round(np.angle((points[1] - points[0]) @ [1, 1j], deg=True) / 90)
            upright = stored.rotate(90 * turns, expand=True) if turns else stored
    except InputError as error:
        return Skipped(entry.file, str(error))
    closeness = float(np.linalg.norm(points[1] - points[0]) / np.sqrt(photo.width * photo.height))
    return Aligned(image, _hash(stored), signature(upright), points, closeness)


def _read(entry: Entry, framing: Framing) -> Decoded:
    """Annotated points refer to the pixels as stored."""
    return decode(entry.path, upright=entry.points is None or framing.landmarks == "none")


def _as_first_read(entry: Entry, stored: Image.Image) -> Image.Image:
    """A run of the first release keeps its rows, and that read no HEIC."""
    if entry.file.lower().endswith((".heic", ".heif")):
        raise InputError("this run began before HEIC could be read")
    return stored


def _hash(photo: Image.Image) -> str:
    return hashlib.sha256(photo.tobytes()).hexdigest()[:24]
