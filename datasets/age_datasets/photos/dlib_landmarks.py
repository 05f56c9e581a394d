"""The eyes of a face that dlib has found and, with 68 landmarks, its nose tip and mouth corners."""

import functools
from typing import Any

import numpy as np
from PIL import Image

from age_datasets.photos.dlib_models import import_dlib, model_path
from age_datasets.photos.exposure import correction

_PARTS = {"68": (range(36, 42), range(42, 48), [30], [48], [54]), "5": ([2, 3], [0, 1])}
_TOLERATED_DEGREES = 12
_MOST_LEVELLINGS = 3
_BOX_SHIFTS = ((0, 0), (-1, -1), (1, -1), (-1, 1), (1, 1))


def find_points(landmarks: str, pixels: np.ndarray, box: Any) -> np.ndarray:
    """The predictor underestimates a strong tilt, so it is asked again on a levelled copy."""
    face = pixels[max(box.top(), 0) : box.bottom(), max(box.left(), 0) : box.right()]
    if levels := correction(face):  # unlike the detector, it depends on the exposure
        pixels = np.array(levels, np.uint8)[pixels]
    points = _steady_points(landmarks, pixels, box) @ [1, 1j]
    x, y = box.center().x, box.center().y
    centre, turned = complex(x, y), 0.0
    for _ in range(_MOST_LEVELLINGS):
        tilt = float(np.angle(points[1] - points[0], deg=True))
        if abs(tilt - turned) < _TOLERATED_DEGREES:
            break
        turned = tilt
        copy = Image.fromarray(pixels).rotate(
            tilt, Image.Resampling.BICUBIC, center=(x + 0.5, y + 0.5)
        )
        found = _steady_points(landmarks, np.array(copy), box) @ [1, 1j]
        points = centre + (found - centre) * np.exp(1j * np.radians(tilt))
    return np.column_stack([points.real, points.imag])


def _steady_points(landmarks: str, pixels: np.ndarray, box: Any) -> np.ndarray:
    """The mean over slightly shifted boxes. One fit jumps by pixels when the photo is re-saved."""
    dlib, step = import_dlib(), max(1, box.width() // 25)
    fits = []
    for across, down in _BOX_SHIFTS:
        shifted = dlib.translate_rect(box, dlib.point(across * step, down * step))
        shape = _predictor(landmarks)(pixels, shifted)
        fits.append([(point.x, point.y) for point in shape.parts()])
    return np.array([np.array(fits)[:, part].mean((0, 1)) for part in _PARTS[landmarks]])


@functools.cache
def _predictor(landmarks: str) -> Any:
    """It keeps no state, so threads can share it."""
    return import_dlib().shape_predictor(model_path(landmarks))
