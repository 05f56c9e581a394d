"""Levelling and cropping a face by its points: the eyes, then any nose tip and mouth corners."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps

from age_datasets.errors import InputError
from age_datasets.options import Framing
from age_datasets.photos.exposure import correction, is_ordinary
from age_datasets.photos.warping import window

ARCFACE = Framing(112, 0.315, 0.465, fill="black", align_by="five")

_GLANCE = Framing(size=48)
_MIN_EYE_DISTANCE = 4
_ARCFACE_POINTS = np.column_stack(
    [[38.2946, 73.5318, 56.0252, 41.5493, 70.7299], [51.6963, 51.5014, 71.7366, 92.3655, 92.2041]]
)
_LEAST_MOUTH_DEPTH = 0.3  # below the eyes, in their distance


def eye_positions(framing: Framing) -> np.ndarray:
    """The `(x, y)` of the left and the right eye in a crop; pixel centres are whole numbers."""
    half = framing.eye_distance / 2
    fractions = np.array([[0.5 - half, framing.eye_height], [0.5 + half, framing.eye_height]])
    return fractions * framing.size - 0.5


def crop_face(
    photo: Image.Image, points: np.ndarray, framing: Framing, *, refuse: bool = False
) -> np.ndarray:
    """Return the `[size, size, 3]` crop.

    A poor exposure is corrected. With `refuse`, a hopeless one raises `InputError`.
    """
    is_standard = framing == Framing(landmarks=framing.landmarks)
    if not is_standard and is_ordinary(_face_in(_warped(photo, points, _GLANCE, quick=True))):
        return _warped(photo, points, framing)  # which spares the standard crop
    return _exposed(photo, lambda exposed, to: _warped(exposed, points, to), framing, refuse)


def crop_whole(photo: Image.Image, framing: Framing, *, refuse: bool = False) -> np.ndarray:
    """Resize an image that is already aligned. Its exposure is treated as in `crop_face`."""

    def resized(exposed: Image.Image, to: Framing) -> np.ndarray:
        return np.asarray(ImageOps.fit(exposed, (to.size,) * 2, Image.Resampling.LANCZOS))

    return _exposed(photo, resized, framing, refuse)


def is_standard_crop(sides: tuple[int, ...], framing: Framing) -> bool:
    """Whether a crop that is given for this framing has, by its size, the standard one instead."""
    standard = Framing().size
    return (
        sides == (standard, standard) and framing.size != standard and framing.landmarks != "none"
    )


def reframe(crop: np.ndarray, old: Framing, new: Framing) -> np.ndarray:
    """A crop in another framing, for when its photo is not at hand."""
    return _warped(Image.fromarray(crop), eye_positions(old), new)


def _exposed(
    photo: Image.Image,
    cut: Callable[[Image.Image, Framing], np.ndarray],
    framing: Framing,
    refuse: bool,
) -> np.ndarray:
    """Judges by the standard crop, so that every framing gets the same levels. Cuts again from
    the corrected photo, since a dark crop has lost levels to rounding."""
    standard = Framing(landmarks=framing.landmarks)
    crop = cut(photo, standard)
    if levels := correction(_face_in(crop), refuse=refuse):
        return cut(photo.point(levels * 3), framing)
    return crop if framing == standard else cut(photo, framing)


def _face_in(crop: np.ndarray) -> np.ndarray:
    side = len(crop)
    return crop[side // 4 : -side // 8, 3 * side // 16 : -3 * side // 16]


def _fitted_eyes(points: np.ndarray) -> np.ndarray:
    """Where ArcFace's framing has its eyes in the photo, after a least-squares fit of all five."""
    found, eyes = points @ [1, 1j], eye_positions(ARCFACE) @ [1, 1j]
    if np.isfinite(found).sum() < len(_ARCFACE_POINTS):
        return found[:2]
    if ((found[3:].mean() - found[:2].mean()) / (found[1] - found[0])).imag < _LEAST_MOUTH_DEPTH:
        return found[:2]  # a .pts file in which only the pupils mean anything
    wanted = _ARCFACE_POINTS @ [1, 1j]
    own, ideal = found - found.mean(), wanted - wanted.mean()
    return found.mean() + (eyes - wanted.mean()) * np.vdot(own, own) / np.vdot(own, ideal)


def _warped(
    photo: Image.Image, points: np.ndarray, framing: Framing, *, quick: bool = False
) -> np.ndarray:
    eyes = points[:2]
    left, right = (eyes + 0.5) @ [1, 1j]
    target_left, target_right = (eye_positions(framing) + 0.5) @ [1, 1j]
    inside = (eyes >= 0).all() and (eyes < photo.size).all()
    if not inside or abs(right - left) < _MIN_EYE_DISTANCE:
        raise InputError("the eyes are outside the image or too close together")
    if framing.align_by == "five":
        left, right = _fitted_eyes(points) + 0.5 + 0.5j
    zoom = (right - left) / (target_right - target_left)
    origin = left - zoom * target_left
    return np.asarray(window(photo, origin, zoom, (framing.size,) * 2, framing.fill, quick=quick))
