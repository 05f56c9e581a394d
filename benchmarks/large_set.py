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
    titles = "Images", "Seconds", "Peak, MB", "Unchanged, s", "By its CSV", "One new photo", "Moved"
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for images in (5_500, 55_000):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TFDS_DATA_DIR"] = str(Path(scratch, "store"))
            write_morph(Path(scratch, "morph"), images, distinct=50)
            (seconds, peak), (again, _) = (
                prepare(Path(scratch, "morph"), landmarks) for _ in range(2)
            )
            table = next(Path(scratch, "morph").glob("*.csv"))
            _, (by_table, _) = (prepare(table, landmarks) for _ in range(2))
            photo = next(Path(scratch, "morph").rglob("*.JPG"))
            ImageOps.mirror(Image.open(photo)).save(photo)
            edited, _ = prepare(Path(scratch, "morph"), landmarks)
            moved, _ = prepare(Path(scratch, "morph").rename(Path(scratch, "moved")), landmarks)
        times = " | ".join(f"{one:.1f}" for one in (again, by_table, edited, moved))
        print(f"| {images:,} | {seconds:.0f} | {peak:.0f} | {times} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
