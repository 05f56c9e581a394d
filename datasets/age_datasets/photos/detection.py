"""Finding faces with the detector that a framing names."""

from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from age_datasets.errors import InputError
from age_datasets.photos import dlib_faces, yunet, yunet_faces
from age_datasets.photos.boxes import Detection
from age_datasets.photos.dlib_models import model_path


class Detector(NamedTuple):
    """A way to find faces.

    Attributes:
        find: From a photo, `every_face` and `may_turn`, to the faces.
        load: Raises if its model is missing, which should be one error and not one per photo.
        holds_lock: Much of its work keeps other Python threads waiting.
    """

    find: Callable[[Image.Image, bool, bool], list[Detection]]
    load: Callable[[], object]
    holds_lock: bool


def _dlib(landmarks: str) -> Detector:
    return Detector(
        lambda *search: dlib_faces.find(landmarks, *search), lambda: model_path(landmarks), True
    )


DETECTORS = {
    "yunet": Detector(yunet_faces.find, yunet.session, False),
    "68": _dlib("68"),
    "5": _dlib("5"),
}


def find_faces(
    photo: Image.Image, landmarks: str, *, every_face: bool = True, may_turn: bool = True
) -> list[Detection]:
    """The dominant face and, with `every_face`, the others after it."""
    if faces := DETECTORS[landmarks].find(photo, every_face, may_turn):
        return faces
    raise InputError("no face found")
