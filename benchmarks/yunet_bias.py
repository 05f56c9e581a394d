"""What is left between YuNet's corrected points and dlib's, and the correction that removes it.

python benchmarks/yunet_bias.py UTKFace/ [PHOTOS]

The correction comes from a set without any of FG-NET's people.
"""

import sys
from pathlib import Path

import numpy as np

from age_datasets import InputError
from age_datasets.photos.decoding import read_photo
from age_datasets.photos.detection import find_faces
from age_datasets.photos.yunet_faces import TO_DLIB


def offsets(path: Path) -> np.ndarray:
    """From our five points to dlib's, in eye distances across and down."""
    try:
        ours, theirs = (
            find_faces(read_photo(path), landmarks, every_face=False)[0].points @ [1, 1j]
            for landmarks in ("yunet", "68")
        )
    except InputError:
        return np.full(5, np.nan)
    return (theirs - ours) / (ours[1] - ours[0])


def main(folder: str, count: str = "2000") -> None:
    paths = sorted(Path(folder).rglob("*.jpg"))
    left = np.array([offsets(path) for path in paths[:: max(1, len(paths) // int(count))]])
    left = left[np.isfinite(left).all(-1)]
    bias = np.median(left.real, 0) + 1j * np.median(left.imag, 0)
    print(f"{len(left)} faces; the eyes are a median {np.median(abs(left[:, :2])):.1%} from dlib's")
    print("TO_DLIB =", (TO_DLIB + bias).round(3).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
