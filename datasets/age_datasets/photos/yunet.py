"""YuNet (Wu et al., 2023), from OpenCV's model zoo: one pass over an image, in ONNX Runtime."""

import functools
from typing import Any, NamedTuple

import numpy as np

from age_datasets.onnx_models import open_session
from age_datasets.photos.yunet_file import mended_graph

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for kind in ("cls", "obj", "bbox", "kps") for stride in _STRIDES]
_LEAST_SCORE = 0.4
_SAME_FACE = 0.4  # of the distance between two guesses' centres, in the face's size


class Find(NamedTuple):
    """A face. Places are complex numbers, and `extent` is its width and height as one.

    Attributes:
        points: The eyes, the nose tip and the mouth's corners, then the centre of its box.
    """

    score: float
    points: np.ndarray
    extent: complex

    @property
    def centre(self) -> complex:
        return self.points[-1]

    @property
    def size(self) -> float:
        return (self.extent.real * self.extent.imag) ** 0.5

    def moved(self, origin: complex, zoom: complex) -> "Find":
        return Find(self.score, origin + zoom * self.points, abs(zoom) * self.extent)


@functools.cache
def session() -> Any:
    return open_session(mended_graph(), threads=1)


def detect(pixels: np.ndarray) -> list[Find]:
    """The faces in an `[H, W, 3]` RGB image, the surest first. Each is the mean of its guesses."""
    height, width = (-(-side // _STRIDES[-1]) * _STRIDES[-1] for side in pixels.shape[:2])
    image = np.zeros((1, 3, height, width), np.float32)
    image[0, :, : pixels.shape[0], : pixels.shape[1]] = pixels.transpose(2, 0, 1)[::-1]
    outputs = session().run(_OUTPUTS, {"input": image})
    kind, presence, boxes, marks = (np.hstack(outputs[at : at + 3])[0] for at in (0, 3, 6, 9))
    scores = np.sqrt(kind * presence)[:, 0]
    kept = np.flatnonzero(scores > _LEAST_SCORE)
    cells, strides = (column[kept] for column in _cells(height, width))
    offsets = np.hstack([marks[kept], boxes[kept, :2]]).view(np.complex64)
    points = (cells[:, None] + offsets) * strides[:, None]
    extents = np.exp(boxes[kept, 2:]) @ [1, 1j] * strides
    scores, finds = scores[kept].astype(float), []
    while scores.any():
        best = scores.argmax()
        is_same = abs(points[:, -1] - points[best, -1]) < _SAME_FACE * extents[best].real
        weights = is_same * scores**4 / (is_same @ scores**4)
        finds.append(Find(scores[best], weights @ points, weights @ extents))
        scores[is_same] = 0
    return finds


@functools.lru_cache(maxsize=16)
def _cells(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each guess's place in its own grid, and that grid's stride."""
    grids = [np.add.outer(1j * np.arange(height // s), np.arange(width // s)) for s in _STRIDES]
    return np.concatenate(grids, None), np.repeat(_STRIDES, [grid.size for grid in grids])
