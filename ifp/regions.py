"""The ten face regions. The paper takes them from another that we lack, so they are our choice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw


class Region(NamedTuple):
    """A box, in fractions of an aligned crop's side. Left is the viewer's."""

    name: str
    left: float
    top: float
    right: float
    bottom: float

    def box(self, side: int) -> tuple[float, float, float, float]:
        return self.left * side, self.top * side, self.right * side, self.bottom * side


REGIONS = (
    Region("forehead", 0.25, 0.02, 0.75, 0.20),
    Region("left brow", 0.14, 0.14, 0.48, 0.30),
    Region("right brow", 0.52, 0.14, 0.86, 0.30),
    Region("left eye", 0.18, 0.25, 0.46, 0.43),
    Region("right eye", 0.54, 0.25, 0.82, 0.43),
    Region("nose", 0.36, 0.30, 0.64, 0.62),
    Region("left cheek", 0.14, 0.42, 0.38, 0.70),
    Region("right cheek", 0.62, 0.42, 0.86, 0.70),
    Region("mouth", 0.28, 0.60, 0.72, 0.82),
    Region("chin", 0.28, 0.80, 0.72, 0.98),
)


def draw_regions(
    crop: np.ndarray, regions: Sequence[Region] = REGIONS, side: int = 448
) -> Image.Image:
    """The crop, enlarged, with each region outlined and named."""
    picture = Image.fromarray(crop).resize((side, side), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    for place, region in enumerate(regions):
        colour, box = f"hsv({137 * place % 360},100%,55%)", region.box(side)
        pen.rectangle(box, outline=colour, width=2)
        corner = (box[0] + 5, box[1] + 3)
        pen.text(corner, region.name, colour, font_size=13, stroke_width=2, stroke_fill="white")
    return picture
