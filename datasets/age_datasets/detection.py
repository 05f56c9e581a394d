"""Finding faces and their eyes with dlib."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from age_datasets.dlib_models import import_dlib, model_path
from age_datasets.errors import InputError

_EYE_POINTS = {"68": (range(36, 42), range(42, 48)), "5": (range(2, 4), range(0, 2))}
# The detector finds faces of 80 pixels or more, in time that grows with the area searched.
# Every photo is first brought to one size, so that its own does not change what is found.
_FIRST_SIDE = 480
_LARGEST_SIDE = 2560
_CONVINCING_SCORE = 0.15  # a weaker find is often no face, so the search goes on for a better one
_TOLERATED_DEGREES = 12
_MOST_LEVELLINGS = 3
_BOX_SHIFTS = ((0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1))


class Detection(NamedTuple):
    """A face, in the photo's pixels."""

    eyes: np.ndarray
    box: tuple[int, int, int, int]


class _Attempt(NamedTuple):
    """A padded, scaled and turned copy of the photo to search."""

    scale: float
    padding: float = 0.0
    degrees: float = 0.0
    equalised: bool = False

    def pixels(self, photo: Image.Image) -> np.ndarray:
        size = [max(1, round(side * self.scale)) for side in photo.size]
        image = photo.resize((size[0], size[1]), Image.Resampling.BICUBIC)
        image = ImageOps.equalize(image) if self.equalised else image
        margin = (round(self.padding * min(size)),) * 2
        padded = Image.fromarray(np.pad(np.asarray(image), (margin, margin, (0, 0)), mode="edge"))
        # A fresh array is contiguous; dlib silently finds nothing in any other.
        return np.array(padded.rotate(self.degrees, Image.Resampling.BICUBIC))

    def in_photo(self, points: np.ndarray, pixels: np.ndarray, photo: Image.Image) -> np.ndarray:
        """The copy and the photo share their centre."""
        offsets = (points - (np.array(pixels.shape[1::-1]) - 1) / 2) @ [1, 1j]
        offsets = offsets * np.exp(1j * np.radians(self.degrees)) / self.scale
        return np.column_stack([offsets.real, offsets.imag]) + (np.array(photo.size) - 1) / 2


def find_faces(photo: Image.Image, landmarks: str) -> list[Detection]:
    """Every face that the first convincing attempt finds, the dominant one first."""
    detector, predictor = _models(landmarks)
    searches = []
    for attempt in _attempts(max(photo.size)):
        pixels = attempt.pixels(photo)
        boxes, scores, _ = detector.run(pixels, 0)
        if scores:
            searches.append((max(scores), attempt, pixels, list(zip(boxes, scores, strict=True))))
            if max(scores) >= _CONVINCING_SCORE:
                break
    if not searches:
        raise InputError("no face found")
    _, attempt, pixels, found = max(searches, key=lambda search: search[0])
    faces = []
    for box, _ in sorted(found, key=lambda one: -_dominance(one[0], one[1], pixels.shape)):
        eyes = _upright_eyes(predictor, landmarks, pixels, box)
        centre = (box.center().x, box.center().y)
        located = attempt.in_photo(np.array([*eyes, centre]), pixels, photo)
        corners = located[2] + np.array([[-0.5], [0.5]]) * box.width() / attempt.scale
        corners = np.clip(corners, 0, photo.size).round().astype(int)
        faces.append(Detection(located[:2], tuple(corners.ravel().tolist())))
    return faces


def _upright_eyes(predictor: Any, landmarks: str, pixels: np.ndarray, box: Any) -> np.ndarray:
    """The predictor underestimates a strong tilt, so it is asked again on a levelled copy."""
    eyes = _steady_eyes(predictor, landmarks, pixels, box) @ [1, 1j]
    x, y = box.center().x, box.center().y
    centre, turned = complex(x, y), 0.0
    for _ in range(_MOST_LEVELLINGS):
        tilt = float(np.angle(eyes[1] - eyes[0], deg=True))
        if abs(tilt - turned) < _TOLERATED_DEGREES:
            break
        turned = tilt
        copy = Image.fromarray(pixels).rotate(
            tilt, Image.Resampling.BICUBIC, center=(x + 0.5, y + 0.5)
        )
        found = _steady_eyes(predictor, landmarks, np.array(copy), box) @ [1, 1j]
        eyes = centre + (found - centre) * np.exp(1j * np.radians(tilt))
    return np.column_stack([eyes.real, eyes.imag])


def _steady_eyes(predictor: Any, landmarks: str, pixels: np.ndarray, box: Any) -> np.ndarray:
    """The mean over slightly shifted boxes. One fit jumps by pixels when the photo is re-saved."""
    dlib, step = import_dlib(), max(1, box.width() // 25)
    fits = []
    for across, down in _BOX_SHIFTS:
        shape = predictor(pixels, dlib.translate_rect(box, dlib.point(across * step, down * step)))
        eyes = [[shape.part(number) for number in eye] for eye in _EYE_POINTS[landmarks]]
        fits.append([[(point.x, point.y) for point in eye] for eye in eyes])
    return np.mean(fits, axis=(0, 2))


@functools.cache
def _models(landmarks: str) -> tuple[Any, Any]:
    dlib = import_dlib()
    return dlib.get_frontal_face_detector(), dlib.shape_predictor(model_path(landmarks))


def _attempts(side: int) -> Iterator[_Attempt]:
    """From the likeliest to the least likely."""
    first = _FIRST_SIDE / side
    yield _Attempt(first)
    yield _Attempt(first, padding=0.25)  # a face that fills the image
    yield _Attempt(2 * first, padding=0.1)  # a small face
    yield _Attempt(0.7 * first, padding=0.25, equalised=True)  # a faded or grainy print
    yield _Attempt(0.4 * first, padding=0.25)  # a small, blurred crop
    if side > 2 * _FIRST_SIDE:
        yield _Attempt(_LARGEST_SIDE / side)  # a small face in a large photo
    for degrees, shrink in itertools.product((15, -15, 30, -30, 45, -45), (1, 0.6)):
        yield _Attempt(shrink * first, padding=0.25, degrees=degrees)  # a tilted head


def _dominance(box: Any, score: float, shape: tuple[int, ...]) -> float:
    """Large, central and clearly a face."""
    centre = box.center()
    off_centre = np.hypot(centre.x / shape[1] - 0.5, centre.y / shape[0] - 0.5)
    return box.width() * (1 - off_centre / 2) * min(0.5 + score, 1.0)
