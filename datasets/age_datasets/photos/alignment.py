"""Aligning a source's images on all cores."""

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
from age_datasets.photos.decoding import read_photo
from age_datasets.photos.detection import find_faces
from age_datasets.photos.dlib_models import model_path
from age_datasets.progress import track
from age_datasets.sources.layouts import Entry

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
        model_path(framing.landmarks)  # a missing model is one error, not one per image
    # dlib's landmarks hold the interpreter lock, and Pillow does not.
    in_processes = detects and len(entries) >= _FEWEST_WORTH_WORKERS
    results = joblib.Parallel(
        n_jobs=-1 if in_processes or not detects else 1,
        backend="loky" if in_processes else "threading",
        return_as="generator",
    )(joblib.delayed(_align)(entry, framing, not first_edition) for entry in entries)
    return track(results, "Aligning", len(entries))


def crop_again(
    entries: Sequence[Entry], points: np.ndarray, framing: Framing
) -> Iterator[tuple[np.ndarray, str]]:
    """Each entry's crop by the points that were found before, and its photo's hash."""

    def crop(entry: Entry, points: np.ndarray) -> tuple[np.ndarray, str]:
        photo = _read(entry, framing)
        if framing.landmarks == "none":
            return crop_whole(photo, framing), _hash(photo)
        return crop_face(photo, points, framing), _hash(photo)

    results = joblib.Parallel(n_jobs=-1, backend="threading", return_as="generator")(
        joblib.delayed(crop)(*face) for face in zip(entries, points, strict=True)
    )
    return track(results, "Cropping", len(entries))


def _align(entry: Entry, framing: Framing, current: bool) -> Aligned | Skipped:
    try:
        photo = _read(entry, framing)
        if framing.landmarks == "none":
            image, upright, points = crop_whole(photo, framing), photo, np.zeros((2, 2))
        else:
            points = np.array(
                entry.points
                or find_faces(photo, framing.landmarks, every_face=False, may_turn=current)[
                    0
                ].points
            )
            image = crop_face(photo, points, framing, refuse=current)
            turns = round(np.angle((points[1] - points[0]) @ [1, 1j], deg=True) / 90)
            upright = photo.rotate(90 * turns, expand=True) if turns else photo
    except InputError as error:
        return Skipped(entry.file, str(error))
    closeness = float(np.linalg.norm(points[1] - points[0]) / np.sqrt(photo.width * photo.height))
    return Aligned(image, _hash(photo), signature(upright), points, closeness)


def _read(entry: Entry, framing: Framing) -> Image.Image:
    """Annotated points refer to the pixels as stored."""
    return read_photo(entry.path, upright=entry.points is None or framing.landmarks == "none")


def _hash(photo: Image.Image) -> str:
    return hashlib.sha256(photo.tobytes()).hexdigest()[:24]
