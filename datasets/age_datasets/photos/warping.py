"""Cutting a turned and scaled window out of a photo.

Points are complex numbers in Pillow's coordinates, where a similarity is `origin + zoom * point`.
"""

from typing import Any

import numpy as np
from PIL import Image

from age_datasets.options import Fill

GREY = 128

_LEVELS = {"grey": GREY, "black": 0, "edge": 0}
_FINE = Image.Resampling.LANCZOS, Image.Resampling.BICUBIC
_QUICK = Image.Resampling.BOX, Image.Resampling.BILINEAR
_REACH = 3  # of the warp's filter


def window(
    photo: Image.Image,
    origin: complex,
    zoom: complex,
    size: tuple[int, int],
    fill: Fill,
    *,
    quick: bool = False,
) -> Image.Image:
    """The window's point `p` shows the RGB photo's `origin + zoom * p`.

    The photo's border is repeated for no more than the window's width.
    """
    shrinking, warping = _QUICK if quick else _FINE
    corners = [origin + zoom * complex(x, y) for x in (0, size[0]) for y in (0, size[1])]
    # An affine warp does not filter, so shrink what it will read to the final scale first.
    (across, left, right, sides), (down, top, bottom, ends) = (
        _span(places, side, abs(zoom), size[0])
        for places, side in zip((np.real(corners), np.imag(corners)), photo.size, strict=True)
    )
    box = (
        left / across,
        top / down,
        min(right / across, photo.width),
        min(bottom / down, photo.height),
    )
    part = photo.resize((right - left, bottom - top), shrinking, box)
    if any(sides + ends):
        how: Any = {"mode": "edge"} if fill == "edge" else {"constant_values": _LEVELS[fill]}
        part = Image.fromarray(np.pad(np.asarray(part), (ends, sides, (0, 0)), **how))
    matrix = (
        *(zoom.real * across, -zoom.imag * across, origin.real * across + sides[0] - left),
        *(zoom.imag * down, zoom.real * down, origin.imag * down + ends[0] - top),
    )
    return part.transform(
        size, Image.Transform.AFFINE, matrix, warping, fillcolor=(_LEVELS[fill],) * 3
    )


def _span(
    places: np.ndarray, side: int, shrink: float, most_padding: int
) -> tuple[float, int, int, tuple[int, int]]:
    """Along one axis: the scale, the shrunk photo's pixels that are needed, and their padding."""
    length = max(1, round(side / max(shrink, 1)))
    scale = length / side
    start, stop = int(places.min() * scale) - _REACH, int(places.max() * scale) + _REACH + 1
    first = min(max(start, 0), length - 1)
    padding = (min(max(beyond, 0), most_padding) for beyond in (-start, stop - length))
    return scale, first, max(min(stop, length), first + 1), (next(padding), next(padding))
