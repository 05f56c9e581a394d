"""Every command in a process of its own, on drawn faces: cold, and then warm.

python benchmarks/commands.py [PHOTOS ...]

Cold has an empty compile cache and, for `data`, an empty store. The models are tiny and trained
briefly, so that whatever is not the network shows.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from age_datasets.drawing import draw_face
from age_datasets.threads import in_threads

SIZES, PHOTOS_EACH = (200, 1000, 10_000), 10
BRIEF = "--data people --preset smoke --out {new}"
# In each, {new} is a path that does not exist yet. The cold one's is the name that follows.
COMMANDS = [
    ("data people", ""),
    (f"train {BRIEF}", "age"),
    (f"train --task identity --false-accept-rate 0.05 {BRIEF}", "who"),
    (f"crossval {BRIEF}", "folds"),
    ("synthesize --data people --guide critics --steps 20 --image-size 32 --out {new}", "ageing"),
    ("eval age", ""),
    ("eval who", ""),
    ("calibrate other-age --data people --out {new}", "calibrated"),
    ("report age who --out {new}.html", "report"),
    ("export age --format onnx --out {new}", "age.onnx"),
    ("predict age people", ""),
    ("predict age.onnx people", ""),
    ("verify who people/p0/age0.jpg people/p1/age1.jpg", ""),
    ("enrol who people --gallery {new}", "known"),
    ("identify who others --gallery known", ""),
    ("ifp --data people", ""),
    ("store", ""),
]


def write_people(folder: Path, people: range) -> None:
    def write(person: int) -> None:
        (own := folder / f"p{person}").mkdir(parents=True)
        for age in range(person % 7, 70, 70 // PHOTOS_EACH):
            draw_face(person, age).photo.save(own / f"age{age}.jpg")

    list(in_threads(write, people))


def timed(arguments: str, folder: Path, cache: Path) -> tuple[float, float, float]:
    """Its seconds, those of them in imports, and its peak megabytes."""
    command = [sys.executable, "-X", "importtime", "-m", "ordcon_jax", *shlex.split(arguments)]
    places = {"TFDS_DATA_DIR": str(folder / "store"), "JAX_COMPILATION_CACHE_DIR": str(cache)}
    places["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"  # as for the default cache
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | places, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        text = log.read()
    if status:
        sys.exit(f"ordcon {arguments} failed: {text.splitlines()[-1]}")
    imports = sum(map(int, re.findall(r"^import time: +(\d+)", text, re.MULTILINE))) / 1e6
    return seconds, imports, usage.ru_maxrss * 1024 / 1e6


def main(*sizes: str) -> None:
    counts, cells = [int(size) for size in sizes] or SIZES, {}
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_people(folder / "people", range(count // PHOTOS_EACH))
            write_people(folder / "others", range(10**6, 10**6 + max(count // PHOTOS_EACH // 5, 6)))
            # From few faces: of millions of pairs of drawn ones, some pass for copies.
            write_people(folder / "few", range(10**5, 10**5 + 5))
            timed("train --data few --preset smoke --out other-age", folder, folder / "compiled")
            for number, (command, name) in enumerate(COMMANDS):
                (cold, _, _), (warm, imports, peak) = (
                    timed(command.format(new=new), folder, folder / f"compiled{number}")
                    for new in (name, f"{name}-again")
                )
                cells[command, count] = (
                    f"{cold:.1f} | {warm:.1f} | {imports / warm:.0%} | {peak:.0f}"
                )
                print(count, command, cells[command, count], file=sys.stderr, flush=True)
    titles = (f"{count:,} photos: cold, s | Warm | Imports | MB" for count in counts)
    print(f"| `ordcon` | {' | '.join(titles)} |\n|---|{'---|' * 4 * len(counts)}")
    for command, _ in COMMANDS:
        title = re.split(r" --(?:data|out|false|gallery)| people/", command)[0]
        row = " | ".join(cells[command, count] for count in counts)
        print(f"| `{title.replace('other-', '')}` | {row} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
