"""A detector's alignment against FG-NET's annotated pupils: how many, how close, how fast.

python benchmarks/alignment.py FGNET.zip [yunet|68|5]
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np

import age_datasets
from age_datasets import DataOptions, InputError
from age_datasets.photos.decoding import read_photo
from age_datasets.photos.detection import find_faces
from age_datasets.sources.layouts import Entry, list_source


def eye_error(entry: Entry, landmarks: str) -> float:
    """The mean distance from the pupils, as a share of the distance between them."""
    pupils = np.array(entry.points[:2])
    try:
        eyes = find_faces(read_photo(entry.path), landmarks)[0].points[:2]
    except InputError:
        return np.nan
    return np.linalg.norm(eyes - pupils, axis=1).mean() / np.linalg.norm(pupils[1] - pupils[0])


def main(archive: str, landmarks: str = "yunet") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "fgnet")
        shutil.unpack_archive(archive, source)
        entries = list_source(source, DataOptions()).entries
        for points in source.rglob("*.pts"):
            points.unlink()
        os.environ["TFDS_DATA_DIR"] = str(Path(scratch, "store"))
        start = time.perf_counter()
        faces = age_datasets.load(source, landmarks=landmarks)
        rate = len(entries) / (time.perf_counter() - start)
        errors = joblib.Parallel(-1)(joblib.delayed(eye_error)(one, landmarks) for one in entries)
    print(f"{len(faces)} of {len(entries)} aligned, at {rate:.0f} images/s including the store")
    median, far = np.nanmedian(errors), (np.array(errors) > 0.25).sum()
    print(f"Eye error: median {median:.1%} of the eye distance; over 25% in {far} images")


if __name__ == "__main__":
    main(*sys.argv[1:])
