"""Finding faces with YuNet, whichever way up they are, and giving them dlib's points.

Each find is looked at again, levelled and at one size, so that neither its points nor its score
depend on the photo's size or tilt.
"""

import cmath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from age_datasets.photos.boxes import Box, Detection, prominence
from age_datasets.photos.exposure import correction
from age_datasets.photos.pupils import find_pupils
from age_datasets.photos.warping import window
from age_datasets.photos.yunet import Find, detect

# The network finds faces of 30 to 300 pixels, so two scales cover all from 60 pixels upwards, or
# from a seventieth of a very large photo.
_FIRST_SIDE = 256
_CLOSE_SCALE, _MOST_CLOSE_SIDE = 0.5, 2048
_LARGE_FACE = 0.1  # of the photo's side: a closer search would find none more prominent

_LOOK_SIDE, _LOOK_FACE = 128, 70
_TOLERATED_TILT, _MOST_LOOKS = np.radians(6), 4
# At that size the network's eyes cling to the level, and show only a part of the tilt that is left.
_TILT_GAIN, _MOST_STEP = 5, np.radians(30)

# At a second look, an upright face scores about 0.92, and one the wrong way up under 0.9.
_LEAST_SCORE, _SURE_SCORE, _TURNED_LEAD = 0.82, 0.905, 0.015

_PUPILS_BELOW = 0.025  # the network's eyes, in their distance
# From our points to dlib's, in eye distances across and down, by `benchmarks/yunet_bias.py`.
TO_DLIB = np.array(
    [0.011 + 0.025j, -0.006 + 0.025j, 0.047 + 0.011j, -0.030 + 0.038j, 0.021 + 0.035j]
)


class _Attempt(NamedTuple):
    """A copy of the photo to search, with this longer side and turned by these degrees."""

    side: float
    degrees: float = 0.0
    padding: float = 0.0

    def finds(self, photo: Image.Image) -> list[Find]:
        zoom = max(photo.size) / self.side * cmath.rect(1, np.radians(self.degrees))
        if self.degrees % 90 or self.padding:
            side = round(self.side * (1 + 2 * self.padding))
            origin = (complex(*photo.size) - zoom * complex(side, side)) / 2
            copy = window(photo, origin, zoom, (side, side), "black", quick=True)
        else:
            width, height = (max(1, round(side / abs(zoom))) for side in photo.size)
            how = Image.Resampling.BOX if abs(zoom) > 1 else Image.Resampling.BILINEAR
            copy = photo.resize((width, height), how, None, 2).rotate(self.degrees, expand=True)
            origin = (complex(*photo.size) - zoom * complex(*copy.size)) / 2
        return [find.moved(origin, zoom) for find in detect(_exposed(copy, 0))]


def find(photo: Image.Image, every_face: bool, may_turn: bool) -> list[Detection]:
    side = max(photo.size)
    faces: list[Find] = []

    def add(found: Iterable[Find | None]) -> None:
        for face in filter(None, found):
            faces.extend([face] * _is_new(face, faces))
        faces.sort(key=lambda face: -prominence(face.centre, face.size, photo.size) * face.score)

    def search(attempt: _Attempt) -> None:
        new = (rough for rough in attempt.finds(photo) if _is_new(rough, faces))
        add(_right_way_up(photo, rough, may_turn) for rough in new)

    for attempt in _attempts(may_turn):
        search(attempt)
        if faces and faces[0].score >= _SURE_SCORE:
            break
    degrees = 90 * round(np.degrees(_tilt(faces[0])) / 90) if faces else 0
    if degrees:  # begin again, so that a turned photo gives the upright one's points
        earlier, faces[:] = faces[:], []
        search(_Attempt(_FIRST_SIDE, degrees))
        add(earlier)
    close = min(_CLOSE_SCALE * side, _MOST_CLOSE_SIDE)
    if close > _FIRST_SIDE and (every_face or not faces or faces[0].size < _LARGE_FACE * side):
        search(_Attempt(close, degrees))
    return [_detection(photo, face) for face in faces[: None if every_face else 1]]


def _attempts(may_turn: bool) -> Iterator[_Attempt]:
    """From the likeliest to the least likely."""
    yield _Attempt(_FIRST_SIDE)
    yield _Attempt(_FIRST_SIDE / 3, padding=0.25)  # a blurred face, or one that fills the image
    for degrees in (180, 90, -90) * may_turn + (45, -45):
        yield _Attempt(_FIRST_SIDE * 0.75, degrees)


def _is_new(face: Find, known: list[Find]) -> bool:
    return all(abs(face.centre - other.centre) > max(face.size, other.size) / 3 for other in known)


def _right_way_up(photo: Image.Image, rough: Find, may_turn: bool) -> Find | None:
    """None if it is no face at a second look."""

    def merit(face: Find | None) -> float:
        return face.score - _TURNED_LEAD * (abs(_tilt(face)) > np.pi / 3) if face else 0

    best = _looked_at(photo, rough, _tilt(rough))
    square = round(_tilt(rough) / (np.pi / 2))  # the tilt of a face on its side means nothing
    for turns in (2, 1, 3) * may_turn:
        if best is None or best.score < _SURE_SCORE:
            best = max(best, _looked_at(photo, rough, (square + turns) * np.pi / 2), key=merit)
    return best if best and best.score >= _LEAST_SCORE else None


def _looked_at(photo: Image.Image, face: Find, tilt: float) -> Find | None:
    """The network is right only about a level face, so it is asked until the face is level."""
    for _ in range(_MOST_LOOKS):
        zoom = cmath.rect(face.size / _LOOK_FACE, tilt)
        origin = face.centre - zoom * _LOOK_SIDE * (0.5 + 0.5j)
        copy = window(photo, origin, zoom, (_LOOK_SIDE,) * 2, "black", quick=True)
        finds = (find.moved(origin, zoom) for find in detect(_exposed(copy, _LOOK_SIDE // 3)))
        again = next((f for f in finds if abs(f.centre - face.centre) < face.size / 3), None)
        if again is None:
            return None
        middle, half = again.points[:2].mean(), (again.points[1] - again.points[0]) / 2
        left = np.clip(_TILT_GAIN * cmath.phase(half / zoom), -_MOST_STEP, _MOST_STEP)
        tilt += left
        eyes = middle + cmath.rect(abs(half), tilt) * np.array([-1, 1])
        face = again._replace(points=np.concatenate([eyes, again.points[2:]]))
        if abs(left) < _TOLERATED_TILT:
            break
    return face


def _exposed(image: Image.Image, margin: int) -> np.ndarray:
    pixels = np.asarray(image)
    levels = correction(pixels[margin : -margin or None, margin : -margin or None])
    return np.array(levels, np.uint8)[pixels] if levels else pixels


def _tilt(face: Find) -> float:
    return cmath.phase(face.points[1] - face.points[0])


def _box(face: Find, photo: Image.Image) -> Box:
    is_sideways = abs(np.sin(_tilt(face))) > 0.5**0.5
    extent = 1j * face.extent.conjugate() if is_sideways else face.extent
    first, last = face.centre - extent / 2, face.centre + extent / 2
    ends = zip((first.real, first.imag, last.real, last.imag), photo.size * 2, strict=True)
    left, top, right, bottom = (round(min(max(place, 0), side)) for place, side in ends)
    return left, top, right, bottom


def _detection(photo: Image.Image, face: Find) -> Detection:
    eyes = find_pupils(
        photo, face.points[:2] + 1j * _PUPILS_BELOW * (face.points[1] - face.points[0])
    )
    points = np.concatenate([eyes, face.points[2:5]]) + TO_DLIB * (eyes[1] - eyes[0])
    return Detection(np.column_stack([points.real, points.imag]) - 0.5, _box(face, photo))
