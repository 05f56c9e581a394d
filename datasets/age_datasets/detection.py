"""Finding faces and their eyes with dlib."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from age_datasets.dlib_models import import_dlib, model_path
from age_datasets.errors import InputError

_EYE_POINTS = {"68": (slice(36, 42), slice(42, 48)), "5": (slice(2, 4), slice(0, 2))}
# The detector finds faces of 80 pixels or more, in time that grows with the area searched.
_FIRST_SIDE = 640
_LARGEST_SIDE = 2560


class Detection(NamedTuple):
    """A face, in the photo's pixels."""

    eyes: np.ndarray
    box: tuple[int, int, int, int]


def find_faces(photo: Image.Image, landmarks: str) -> list[Detection]:
    """Every face that the first successful attempt finds, the dominant one first."""
    detector, predictor = _models(landmarks)
    for pixels, scale, margin in _attempts(photo):
        boxes, scores, _ = detector.run(pixels, 0)
        ranked = sorted(
            zip(boxes, scores, strict=True), key=lambda found: -_dominance(*found, pixels.shape)
        )
        faces = []
        for box, _ in ranked:
            points = np.array([(point.x, point.y) for point in predictor(pixels, box).parts()])
            eyes = np.array([points[eye].mean(axis=0) for eye in _EYE_POINTS[landmarks]])
            corners = np.array([[box.left(), box.top()], [box.right(), box.bottom()]])
            corners = np.clip((corners - margin) / scale, 0, photo.size).round().astype(int)
            eyes = (eyes - margin + 0.5) / scale - 0.5
            faces.append(Detection(eyes, tuple(corners.ravel().tolist())))
        if faces:
            return faces
    raise InputError("no face found")


@functools.cache
def _models(landmarks: str) -> tuple[Any, Any]:
    dlib = import_dlib()
    return dlib.get_frontal_face_detector(), dlib.shape_predictor(model_path(landmarks))


def _attempts(photo: Image.Image) -> Iterator[tuple[np.ndarray, float, int]]:
    """Pixels to search, with their scale and padding, from the cheapest attempt up."""
    side = max(photo.size)
    first = min(1.0, _FIRST_SIDE / side)

    def attempt(image: Image.Image, scale: float, padding: float) -> tuple[np.ndarray, float, int]:
        size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
        margin = round(padding * min(size))
        pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC))
        # np.pad returns a contiguous array; dlib silently finds nothing in any other.
        return np.pad(pixels, ((margin,) * 2, (margin,) * 2, (0, 0)), mode="edge"), scale, margin

    yield attempt(photo, first, 0)
    yield attempt(photo, first, 0.25)  # a face that fills the image
    yield attempt(photo, 2 * first, 0.1)  # a small face
    yield attempt(ImageOps.equalize(photo), 0.7 * first, 0.25)  # a faded or grainy print
    if side > 2 * _FIRST_SIDE:
        yield attempt(photo, _LARGEST_SIDE / side, 0)  # a small face in a large photo


def _dominance(box: Any, score: float, shape: tuple[int, ...]) -> float:
    """Large, central and clearly a face."""
    centre = box.center()
    off_centre = np.hypot(centre.x / shape[1] - 0.5, centre.y / shape[0] - 0.5)
    return box.width() * (1 - off_centre / 2) * min(0.5 + score, 1.0)
