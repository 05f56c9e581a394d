"""dlib's 128-wide face descriptor, computed from aligned crops."""

import functools
import threading
from typing import Any

import joblib
import numpy as np

from age_datasets.faces import Faces
from age_datasets.options import Framing
from age_datasets.photos.cropping import eye_positions
from age_datasets.photos.dlib_models import import_dlib, model_path
from age_datasets.progress import Progress
from age_datasets.storage.records import cached_array

_CROPS_PER_JOB = 32
# Where dlib's detector would put its box, in eye distances from between the eyes.
_BOX = np.array([[-1.05, -0.6], [1.05, 1.5]])
_network_in_use = threading.Lock()  # it keeps its activations in itself


def stored_descriptors(faces: Faces) -> np.ndarray:
    """The descriptors of a whole set, computed once and kept in its store."""
    if faces.folder is None:
        return describe(faces.images, faces.framing)
    path = faces.folder / "dlib_descriptors.npy"
    return cached_array(path, lambda: describe(faces.images, faces.framing))


def describe(crops: np.ndarray, framing: Framing) -> np.ndarray:
    """`[N, size, size, 3]` crops to `[N, 128]`, on all cores."""
    paths = model_path("5"), model_path("descriptor")
    starts = range(0, len(crops), _CROPS_PER_JOB)
    jobs = joblib.Parallel(n_jobs=-1 if len(starts) > 2 else 1, return_as="generator")(
        joblib.delayed(_describe)(np.array(crops[start : start + _CROPS_PER_JOB]), framing, paths)
        for start in starts
    )
    parts = []
    with Progress("Describing", len(crops)) as progress:
        for descriptors in jobs:
            parts.append(descriptors)
            progress.update(len(descriptors))
    return np.concatenate(parts)


def _describe(crops: np.ndarray, framing: Framing, paths: tuple[str, str]) -> np.ndarray:
    dlib = import_dlib()
    predictor, network = _models(paths)
    margin = framing.size // 4
    left, right = eye_positions(framing) + margin
    corners = (left + right) / 2 + _BOX * (right - left)[0]
    box = dlib.rectangle(*corners.round().astype(int).ravel().tolist())
    padded = np.pad(crops, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode="edge")
    # The network expects dlib's own five-point alignment.
    chips = [dlib.get_face_chip(crop, predictor(crop, box)) for crop in padded]
    with _network_in_use:
        return np.array([network.compute_face_descriptor(chip) for chip in chips], np.float32)


@functools.cache
def _models(paths: tuple[str, str]) -> tuple[Any, Any]:
    dlib = import_dlib()
    return dlib.shape_predictor(paths[0]), dlib.face_recognition_model_v1(paths[1])
