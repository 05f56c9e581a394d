"""Aligning a source's images on all cores."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import joblib
import numpy as np

from age_datasets.cropping import crop_by_eyes, crop_whole
from age_datasets.detection import find_faces
from age_datasets.dlib_models import model_path
from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.layouts import Entry
from age_datasets.options import Framing
from age_datasets.photos import read_photo
from age_datasets.progress import track

_FEWEST_WORTH_WORKERS = 100


class Aligned(NamedTuple):
    image: np.ndarray
    digest: str


def align_all(entries: Sequence[Entry], framing: Framing) -> Iterator[Aligned | Skipped]:
    """One result per entry, in order."""
    detects = framing.landmarks != "none" and any(entry.eyes is None for entry in entries)
    if detects:
        model_path(framing.landmarks)  # a missing model is one error, not one per image
    # dlib holds the interpreter lock, and Pillow does not.
    in_processes = detects and len(entries) >= _FEWEST_WORTH_WORKERS
    results = joblib.Parallel(
        n_jobs=-1 if in_processes or not detects else 1,
        backend="loky" if in_processes else "threading",
        return_as="generator",
    )(joblib.delayed(_align)(entry, framing) for entry in entries)
    return track(results, "Aligning", len(entries))


def _align(entry: Entry, framing: Framing) -> Aligned | Skipped:
    try:
        # Annotated points refer to the pixels as stored.
        photo = read_photo(entry.path, upright=entry.eyes is None or framing.landmarks == "none")
        if framing.landmarks == "none":
            image = crop_whole(photo, framing)
        elif entry.eyes is not None:
            image = crop_by_eyes(photo, np.array(entry.eyes), framing)
        else:
            image = crop_by_eyes(photo, find_faces(photo, framing.landmarks)[0].eyes, framing)
    except InputError as error:
        return Skipped(entry.file, str(error))
    return Aligned(image, hashlib.sha256(photo.tobytes()).hexdigest()[:24])
