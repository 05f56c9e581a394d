"""Moving a detector's rough eyes to the dark spots next to them."""

import functools

import numpy as np
from PIL import Image

from age_datasets.photos.warping import window

# In a levelled strip, in whose middle the eyes lie this many pixels apart.
_APART = 40
_PUPIL, _SURROUNDINGS, _REACH = 1.0, 3.0, 3.0
_PLACES = np.add.outer(1j * np.arange(_APART), np.arange(2 * _APART)).ravel() + 0.5 + 0.5j
_EYES = _APART * np.array([0.5 + 0.5j, 1.5 + 0.5j])


def find_pupils(photo: Image.Image, eyes: np.ndarray) -> np.ndarray:
    """By one step of mean shift, so a shut or hidden eye moves little. Places are complex."""
    zoom = (eyes[1] - eyes[0]) / _APART
    origin = eyes[0] - zoom * _EYES[0]
    strip = window(photo, origin, zoom, (2 * _APART, _APART), "edge", quick=True).convert("L")
    levels = np.asarray(strip, np.float32)
    fine, coarse = (_blurred(levels, radius) for radius in (_PUPIL, _SURROUNDINGS))
    darkness = np.square(np.maximum(coarse - fine, 0)) + 1e-6
    rows, columns = _bells(_EYES.imag, _APART, _REACH), _bells(_EYES.real, 2 * _APART, _REACH)
    weights = (rows[:, :, None] * columns[:, None] * darkness).reshape(2, -1)
    return origin + zoom * (weights * _PLACES).sum(-1) / weights.sum(-1)


def _blurred(levels: np.ndarray, radius: float) -> np.ndarray:
    down, across = (_blur(side, radius) for side in levels.shape)
    return down @ levels @ across.T


@functools.cache
def _blur(side: int, radius: float) -> np.ndarray:
    return _bells(np.arange(side) + 0.5, side, radius).astype(np.float32)


def _bells(centres: np.ndarray, side: int, radius: float) -> np.ndarray:
    """`[centres, side]` Gaussian weights, which stop short of numbers too small to be quick."""
    squares = np.square((np.arange(side) + 0.5 - centres[:, None]) / radius)
    bells = np.exp(-np.minimum(squares, 40) / 2)
    return bells / bells.sum(-1, keepdims=True)
