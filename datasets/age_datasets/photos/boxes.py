"""What a detector finds, and how its finds compare."""

from typing import NamedTuple

import numpy as np

Box = tuple[int, int, int, int]


class Detection(NamedTuple):
    """A face, in the photo's pixels. `points` are the eyes, then any nose tip and mouth corners."""

    points: np.ndarray
    box: Box


def prominence(centre: complex, width: float, size: tuple[int, ...]) -> float:
    """Greater for a face that is large, and central in an image of this width and height."""
    return width * (1 - np.hypot(centre.real / size[0] - 0.5, centre.imag / size[1] - 0.5) / 2)
