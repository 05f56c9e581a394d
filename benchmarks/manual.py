"""Run the manual's `ordcon` commands as they are written, in its order and in one folder.

FOLDER holds the data, as for results/record.py. The manual's finished runs in it are not trained
again. The user's own files, and the sets that we have not had, are stood in for by drawn faces.

python benchmarks/manual.py FOLDER [PAGE...]
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from age_datasets.drawing import draw_face
from commands import write_people
from printing import print_table
from replicas import write_agedb, write_cacd_pairs, write_distractors, write_morph

ROOT = Path(__file__).resolve().parent.parent
DATA = ("FGNET.zip", "UTKFace-8000.tar.gz", "wine-white.csv")
AS_WRITTEN, SMALLER, LEFT_OUT = "As written", "With `smoke` for `paper`", "Not run: the hub's"


def pages() -> list[Path]:
    manual = (ROOT / "README.md").read_text().partition("\n## Manual")[2]
    return [ROOT / name for name in ("README.md", *re.findall(r"\((docs/.+?\.md)\)", manual))]


def commands_in(page: Path) -> list[str]:
    return re.findall(r"^    (ordcon .*)", page.read_text().replace("\\\n", ""), re.MULTILINE)


def write_stand_ins(folder: Path, data: Path) -> None:
    for name, age in {"photo": 30, "child": 6, "adult": 36, "new": 50}.items():
        draw_face(1 if age < 50 else 99, age).photo.save(folder / f"{name}.jpg")
    write_people(folder / "people", range(20))
    write_people(folder / "more-photos", range(30, 31))
    write_morph(folder / "MORPH", 144)
    write_agedb(folder / "AgeDB", folder / "agedb.csv", folder / "agedb30.txt", people=10)
    write_cacd_pairs(folder / "CACD_VS")
    write_distractors(folder / "MegaFace", 20)

    photos = sorted(path.relative_to(folder) for path in folder.glob("people/*/*"))
    people, ages = [path.parent.name for path in photos], [int(path.stem[3:]) for path in photos]
    rows = [
        f"{p},{who},{a},{16 + a / 7:.1f}" for p, who, a in zip(photos, people, ages, strict=True)
    ]
    for name in ("faces.csv", "my-sample.csv"):
        (folder / name).write_text("\n".join(["file,person,age,bmi", *rows]))
    rng, owners = np.random.default_rng(0), np.unique(people, return_inverse=True)[1]
    embeddings = rng.normal(size=(20, 512))[owners] + rng.normal(size=(len(owners), 512))
    np.savez(folder / "own.npz", embeddings=embeddings, ages=ages, people=people)

    wines = (data / "wine-white.csv").read_text().replace("response", "grade").splitlines()
    (folder / "wines.csv").write_text("\n".join(wines[:-5]))
    new = [line.partition(",")[2] for line in (wines[0], *wines[-5:])]
    (folder / "new-wines.csv").write_text("\n".join(new))
    settings = re.findall(r"^    (\w+ = .*)", (ROOT / "docs/training.md").read_text(), re.MULTILINE)
    (folder / "mine.toml").write_text("\n".join(settings))


def run(command: str, folder: Path) -> str:
    """How it was run."""
    if "--revision" in command:
        return LEFT_OUT
    is_long = "--preset paper" in command and "--dry-run" not in command
    typed = command.replace("--preset paper", "--preset smoke") if is_long else command
    print(f"\n$ {typed}", file=sys.stderr, flush=True)
    done = subprocess.run(
        [sys.executable, "-m", "ordcon_jax", *shlex.split(typed, comments=True)[1:]],
        cwd=folder,
        env=os.environ | {"TFDS_DATA_DIR": str(folder / "store")},
        stdout=sys.stderr,
    )
    if done.returncode:
        sys.exit("That command failed")
    return SMALLER if is_long else AS_WRITTEN


def main(data: Path, folder: Path, names: list[str]) -> None:
    commands = {page.name: commands_in(page) for page in pages() if page.name in names or not names}
    outs = re.findall(r"--out (runs/\S+)", " ".join(map(" ".join, commands.values())))
    (folder / "runs").mkdir()
    for name in {*DATA, *(out for out in outs if (data / out / "result.json").exists())}:
        (folder / name).symlink_to(data / name)
    write_stand_ins(folder, data)
    ways = {name: Counter(run(one, folder) for one in own) for name, own in commands.items() if own}
    titles = AS_WRITTEN, SMALLER, LEFT_OUT
    print_table(
        ["Page", *titles], ([name, *(own[t] for t in titles)] for name, own in ways.items())
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch), sys.argv[2:])
