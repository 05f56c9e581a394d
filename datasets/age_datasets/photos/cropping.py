"""Levelling and cropping a face by its eyes."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps

from age_datasets.errors import InputError
from age_datasets.options import Framing
from age_datasets.photos.exposure import correction

_MIN_EYE_DISTANCE = 4


def eye_positions(framing: Framing) -> np.ndarray:
    """The `(x, y)` of the left and the right eye in a crop; pixel centres are whole numbers."""
    half = framing.eye_distance / 2
    fractions = np.array([[0.5 - half, framing.eye_height], [0.5 + half, framing.eye_height]])
    return fractions * framing.size - 0.5


def crop_by_eyes(
    photo: Image.Image, eyes: np.ndarray, framing: Framing, *, refuse: bool = False
) -> np.ndarray:
    """Return the `[size, size, 3]` crop. Where it leaves the photo, the border is repeated.

    A poor exposure is corrected. With `refuse`, a hopeless one raises `InputError`.
    """
    return _exposed(photo, lambda exposed: _warped(exposed, eyes, framing), refuse)


def crop_whole(photo: Image.Image, framing: Framing, *, refuse: bool = False) -> np.ndarray:
    """Resize an image that is already aligned. Its exposure is treated as in `crop_by_eyes`."""

    def resized(exposed: Image.Image) -> np.ndarray:
        return np.asarray(ImageOps.fit(exposed, (framing.size,) * 2, Image.Resampling.LANCZOS))

    return _exposed(photo, resized, refuse)


def _exposed(
    photo: Image.Image, cut: Callable[[Image.Image], np.ndarray], refuse: bool
) -> np.ndarray:
    """Cuts again from the corrected photo, since a dark crop has lost levels to rounding."""
    crop = cut(photo)
    side = len(crop)
    face = crop[side // 4 : -side // 8, 3 * side // 16 : -3 * side // 16]
    levels = correction(face, refuse=refuse)
    return cut(photo.point(levels * 3)) if levels else crop


def _warped(photo: Image.Image, eyes: np.ndarray, framing: Framing) -> np.ndarray:
    # Points are complex numbers, in Pillow's coordinates: a similarity is then `a * p + b`.
    left, right = (eyes + 0.5) @ [1, 1j]
    target_left, target_right = (eye_positions(framing) + 0.5) @ [1, 1j]
    inside = (eyes >= 0).all() and (eyes < photo.size).all()
    if not inside or abs(right - left) < _MIN_EYE_DISTANCE:
        raise InputError("the eyes are outside the image or too close together")
    zoom = (right - left) / (target_right - target_left)
    origin = left - zoom * target_left

    # An affine warp does not filter, so shrink to the final scale first.
    width, height = (max(1, round(side / max(abs(zoom), 1))) for side in photo.size)
    across, down = width / photo.width, height / photo.height
    pixels = np.asarray(photo.resize((width, height), Image.Resampling.LANCZOS))
    margin = framing.size
    padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), mode="edge")
    matrix = (
        *(zoom.real * across, -zoom.imag * across, origin.real * across + margin),
        *(zoom.imag * down, zoom.real * down, origin.imag * down + margin),
    )
    crop = Image.fromarray(padded).transform(
        (framing.size, framing.size), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC
    )
    return np.asarray(crop)
