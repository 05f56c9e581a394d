"""The eyes of a face that dlib has found."""

import functools
from typing import Any

import numpy as np
from PIL import Image

from age_datasets.photos.dlib_models import import_dlib, model_path
from age_datasets.photos.exposure import correction

_EYE_POINTS = {"68": (range(36, 42), range(42, 48)), "5": (range(2, 4), range(0, 2))}
_TOLERATED_DEGREES = 12
_MOST_LEVELLINGS = 3
_BOX_SHIFTS = ((0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1))


def find_eyes(landmarks: str, pixels: np.ndarray, box: Any) -> np.ndarray:
    """The predictor underestimates a strong tilt, so it is asked again on a levelled copy."""
    face = pixels[max(box.top(), 0) : box.bottom(), max(box.left(), 0) : box.right()]
    if levels := correction(face):  # unlike the detector, it depends on the exposure
        pixels = np.array(levels, np.uint8)[pixels]
    eyes = _steady_eyes(landmarks, pixels, box) @ [1, 1j]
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
        found = _steady_eyes(landmarks, np.array(copy), box) @ [1, 1j]
        eyes = centre + (found - centre) * np.exp(1j * np.radians(tilt))
    return np.column_stack([eyes.real, eyes.imag])


def _steady_eyes(landmarks: str, pixels: np.ndarray, box: Any) -> np.ndarray:
    """The mean over slightly shifted boxes. One fit jumps by pixels when the photo is re-saved."""
    dlib, step = import_dlib(), max(1, box.width() // 25)
    fits = []
    for across, down in _BOX_SHIFTS:
        shifted = dlib.translate_rect(box, dlib.point(across * step, down * step))
        shape = _predictor(landmarks)(pixels, shifted)
        eyes = [[shape.part(number) for number in eye] for eye in _EYE_POINTS[landmarks]]
        fits.append([[(point.x, point.y) for point in eye] for eye in eyes])
    return np.mean(fits, axis=(0, 2))


@functools.cache
def _predictor(landmarks: str) -> Any:
    """It keeps no state, so threads can share it."""
    return import_dlib().shape_predictor(model_path(landmarks))
