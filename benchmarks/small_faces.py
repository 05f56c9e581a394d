"""How many small faces are found in a large photo: FG-NET's, shrunk and laid out on 4000 x 3000.

python benchmarks/small_faces.py FGNET/
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from age_datasets import DataOptions, Framing
from age_datasets.photos.decoding import read_photo
from age_datasets.photos.probes import find_probes
from age_datasets.sources.layouts import Entry, list_source
from printing import print_table

EYES_PER_WIDTH = 0.45
PLACES = [complex(x, y) for x in range(200, 4000, 400) for y in range(200, 3000, 433)]


def laid_out(entries: list[Entry], width: int) -> Image.Image:
    """With each face's eyes about its place."""
    sheet = Image.new("RGB", (4000, 3000), "#778899")
    for entry, place in zip(entries, PLACES, strict=False):
        photo, eyes = read_photo(entry.path), np.array(entry.points[:2]) @ [1, 1j]
        zoom = width * EYES_PER_WIDTH / abs(eyes[1] - eyes[0])
        corner = place - zoom * eyes.mean()
        small = photo.resize([round(zoom * side) for side in photo.size], Image.Resampling.LANCZOS)
        sheet.paste(small, (round(corner.real), round(corner.imag)))
    return sheet


def count(entries: list[Entry], width: int, landmarks: str) -> tuple[int, int]:
    """The faces that were found, and the other boxes."""
    found = others = 0
    for at in range(0, len(entries), len(PLACES)):
        group = entries[at : at + len(PLACES)]
        probes = find_probes(laid_out(group, width), Framing(landmarks=landmarks), every_face=True)
        boxes = np.reshape([probe.box for probe in probes if probe.box], (-1, 4))
        gaps = abs(boxes @ [0.5, 0.5j, 0.5, 0.5j] - np.array(PLACES)[: len(group), None])
        hits = (gaps < width / 2).any(-1).sum()
        found, others = found + hits, others + len(boxes) - hits
    return found, others


def main(folder: str) -> None:
    entries = list_source(Path(folder), DataOptions()).entries

    def row(width: int) -> list[str]:
        counts = (*count(entries, width, "yunet"), *count(entries, width, "68"))
        return [f"{width} px", *(f"{one:,}" for one in counts)]

    titles = f"YuNet finds, of {len(entries):,}", "Other boxes", "dlib finds", "Other boxes"
    print_table(["A face's width", *titles], map(row, (100, 60, 40)))


if __name__ == "__main__":
    main(*sys.argv[1:])
