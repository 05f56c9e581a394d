"""Finding faces with dlib, whichever way up they are."""

import itertools
import queue
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from age_datasets.photos.boxes import Box, Detection, prominence
from age_datasets.photos.dlib_landmarks import find_points
from age_datasets.photos.dlib_models import import_dlib

# The detector finds faces of 80 pixels or more, in time that grows with the area searched.
# Every photo is first brought to one size, so that its own does not change what is found.
_FIRST_SIDE = 480
_LARGEST_SIDE = 2560
_GROUP_SIDE, _MOST_GROUP_ZOOM = 4096, 2
_CONVINCING_SCORE = 0.15  # a weaker find is often no face, so the search goes on for a better one
_CLEAR_SCORE = 0.3  # needed of a find in a search that is not expected to give one
_NOT_SIDEWAYS, _NOT_UPSIDE_DOWN = 0.7, 1.0  # a face that lies so seldom scores more
_TURNED_LEAD = 0.35

# A detector keeps its work in itself, so each serves one thread at a time.
_idle_detectors: queue.SimpleQueue[Any] = queue.SimpleQueue()


class _Attempt(NamedTuple):
    """A padded, scaled, tilted and turned copy of the photo to search."""

    scale: float
    padding: float = 0.0
    degrees: float = 0.0
    equalised: bool = False
    turns: int = 0

    def pixels(self, photo: Image.Image) -> np.ndarray:
        size = [max(1, round(side * self.scale)) for side in photo.size]
        image = photo.resize((size[0], size[1]), Image.Resampling.BICUBIC)
        image = ImageOps.equalize(image) if self.equalised else image
        margin = (round(self.padding * min(size)),) * 2
        padded = Image.fromarray(np.pad(np.asarray(image), (margin, margin, (0, 0)), mode="edge"))
        tilted = np.asarray(padded.rotate(self.degrees, Image.Resampling.BICUBIC))
        # dlib silently finds nothing in an array that is not contiguous.
        return np.rot90(tilted, self.turns).copy()

    def in_photo(self, points: np.ndarray, pixels: np.ndarray, photo: Image.Image) -> np.ndarray:
        """The copy and the photo share their centre."""
        offsets = (points - (np.array(pixels.shape[1::-1]) - 1) / 2) @ [1, 1j]
        offsets = offsets * np.exp(1j * np.radians(self.degrees + 90 * self.turns)) / self.scale
        return np.column_stack([offsets.real, offsets.imag]) + (np.array(photo.size) - 1) / 2


class _Search(NamedTuple):
    """`found` holds dlib's boxes with their scores, the dominant one first."""

    attempt: _Attempt
    pixels: np.ndarray
    found: list[tuple[Any, float]]

    @property
    def score(self) -> float:
        return max((score for _, score in self.found), default=-np.inf)

    def face(self, box: Any, photo: Image.Image, landmarks: str) -> Detection:
        points = [*find_points(landmarks, self.pixels, box), (box.center().x, box.center().y)]
        located = self.attempt.in_photo(np.array(points), self.pixels, photo)
        corners = located[-1] + np.array([[-0.5], [0.5]]) * box.width() / self.attempt.scale
        corners = np.clip(corners, 0, photo.size).round().astype(int)
        return Detection(located[:-1], tuple(corners.ravel().tolist()))


def find(landmarks: str, photo: Image.Image, every_face: bool, may_turn: bool) -> list[Detection]:
    attempts = list(_attempts(max(photo.size)))
    search = _best(photo, attempts, _CONVINCING_SCORE)
    if may_turn and search.score < _NOT_UPSIDE_DOWN:
        search = _right_way_up(photo, attempts, search)
    if not search.found:
        return []
    found = search.found if every_face else search.found[:1]
    faces = [search.face(box, photo, landmarks) for box, _ in found]
    scale = min(_MOST_GROUP_ZOOM, _GROUP_SIDE / max(photo.size))
    if every_face and scale > search.attempt.scale:  # faces too small for the first search
        closer = _search(photo, _Attempt(scale, turns=search.attempt.turns))
        for box, score in closer.found:
            if score >= _CLEAR_SCORE:
                face = closer.face(box, photo, landmarks)
                faces += [face] * (not any(_overlap(face.box, known.box) for known in faces))
    return faces


def _right_way_up(photo: Image.Image, attempts: list[_Attempt], upright: _Search) -> _Search:
    """The upright search, unless one of the photo turned by a right angle is clearly better."""
    first, evidence = attempts[0], upright.score
    quick = first._replace(scale=0.6 * first.scale, padding=0.25)
    if upright.found and evidence < _NOT_SIDEWAYS:  # most such photos are upright after all
        evidence = max(evidence, _search(photo, quick).score)
    if evidence >= _NOT_UPSIDE_DOWN:
        return upright
    tried = [quick, first] if upright.found else [one for one in attempts if not one.degrees]
    if evidence < _CLEAR_SCORE:
        tried += [quick._replace(degrees=degrees) for degrees in (15, -15)]
    turns = [attempt._replace(turns=turns) for attempt in tried for turns in (2, 1, 3)]
    turns = turns[:1] if evidence >= _NOT_SIDEWAYS else turns
    turned = _best(photo, turns, max(evidence, 0) + 1)
    return turned if turned.score > max(evidence + _TURNED_LEAD, _CLEAR_SCORE) else upright


def _best(photo: Image.Image, attempts: Iterable[_Attempt], enough: float) -> _Search:
    best = None
    for attempt in attempts:
        search = _search(photo, attempt)
        best = search if best is None or search.score > best.score else best
        if best.score >= enough:
            break
    assert best is not None
    return best


def _search(photo: Image.Image, attempt: _Attempt) -> _Search:
    pixels = attempt.pixels(photo)
    try:
        detector = _idle_detectors.get_nowait()
    except queue.Empty:
        detector = import_dlib().get_frontal_face_detector()
    boxes, scores, _ = detector.run(pixels, 0)
    _idle_detectors.put(detector)
    found = sorted(
        zip(boxes, scores, strict=True), key=lambda one: -_dominance(one[0], one[1], pixels.shape)
    )
    return _Search(attempt, pixels, found)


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
    centre = complex(box.center().x, box.center().y)
    return prominence(centre, box.width(), shape[1::-1]) * min(0.5 + score, 1.0)


def _overlap(first: Box, second: Box) -> bool:
    """Whether either box holds the other's centre."""

    def holds(box: Box, other: Box) -> bool:
        return all(box[at] <= (other[at] + other[at + 2]) / 2 <= box[at + 2] for at in (0, 1))

    return holds(first, second) or holds(second, first)
