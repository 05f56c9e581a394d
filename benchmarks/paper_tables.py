"""Run the commands under "Not reproduced" in docs/results.md, at smoke size on synthetic replicas.

python benchmarks/paper_tables.py
"""

import contextlib
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from age_datasets.drawing import write_drawn_set
from ordcon_jax.cli import main
from replicas import write_agedb, write_distractors, write_morph

PAGE = Path(__file__).resolve().parent.parent / "docs/results.md"


def documented_commands() -> list[str]:
    section = PAGE.read_text().partition("\n## Not reproduced")[2].partition("\n## ")[0]
    return re.findall(r"^    (ordcon .*)", section.replace("\\\n", ""), re.MULTILINE)


def run_all(commands: list[str]) -> None:
    write_morph(Path("MORPH"), 144)
    write_agedb(Path("AgeDB"), Path("agedb.csv"), people=10)
    write_distractors(Path("MegaFace"), 20)
    write_drawn_set(Path("FGNET"), people=10, photos_each=6)
    shutil.make_archive("FGNET", "zip", ".", "FGNET")
    for command in commands:
        print(f"\n$ {command}", flush=True)
        if main(shlex.split(command.replace("--preset paper", "--preset smoke"))[1:]):
            sys.exit("The command failed")
    print(f"\nAll {len(commands)} commands ran. Their figures are synthetic, and mean nothing.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["TFDS_DATA_DIR"] = str(Path(scratch, "store"))
        run_all(documented_commands())
