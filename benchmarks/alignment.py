"""A detector's alignment against FG-NET's annotated pupils: how many, how close, how fast.

python benchmarks/alignment.py FGNET.zip [yunet|68|5 ...]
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


def row(archive: str, landmarks: str) -> str:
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
    median, far = np.nanmedian(errors), (np.array(errors) > 0.25).sum()
    found = f"{len(faces):,} of {len(entries):,}"
    return f"| `{landmarks}` | {found} | {rate:.0f} | {median:.1%} | {far} |"


if __name__ == "__main__":
    titles = "Aligned", "Images/s, with the store", "Median error of the eyes", "Over 25%"
    print(f"| `--landmarks` | {' | '.join(titles)} |\n{'|---' * 5}|")
    for detector in sys.argv[2:] or ["yunet"]:
        print(row(sys.argv[1], detector), flush=True)
