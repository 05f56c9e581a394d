"""Preparing replicas of MORPH II, at a tenth of its size and in full, and opening them again.

python benchmarks/large_set.py [68|5|none]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageOps

from replicas import write_morph


def prepare(folder: Path, landmarks: str) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "ordcon_jax", "data", str(folder), f"--landmarks={landmarks}"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("The preparation failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 10**6


def main(landmarks: str = "68") -> None:
    for images in (5_500, 55_000):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TFDS_DATA_DIR"] = str(Path(scratch, "store"))
            write_morph(Path(scratch, "morph"), images, distinct=50)
            (seconds, peak), (again, _) = (
                prepare(Path(scratch, "morph"), landmarks) for _ in range(2)
            )
            photo = next(Path(scratch, "morph").rglob("*.JPG"))
            ImageOps.mirror(Image.open(photo)).save(photo)
            edited, _ = prepare(Path(scratch, "morph"), landmarks)
            moved, _ = prepare(Path(scratch, "morph").rename(Path(scratch, "moved")), landmarks)
        print(
            f"{images} images ({images * 128 * 128 * 3 / 10**6:.0f} MB of crops): "
            f"{seconds:.0f} s, peak {peak:.0f} MB; reopened in {again:.1f} s, "
            f"with one new photo in {edited:.1f} s, and moved in {moved:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
