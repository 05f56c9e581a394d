"""Commands with their default models on FG-NET, as `commands.py` times them with tiny ones.

The age model is trained for ten steps, which changes nothing of its speed in use.

python benchmarks/defaults.py FGNET.zip
"""

import shutil
import sys
import tempfile
from pathlib import Path

from commands import timed

PHOTO, OTHER = "FGNET/images/001A02.JPG", "FGNET/images/001A43a.JPG"
SET_UP = [
    "train --data FGNET --pretrain-steps 10 --out age-run",
    "train --data FGNET --task identity --out who-run",
    "export age-run --format bundle --out age",
    "export who-run --format bundle --out who",
]
COMMANDS = {
    "`predict`, one photo from a bundle": f"predict age {PHOTO}",
    "`verify`, from a bundle": f"verify who {PHOTO} {OTHER}",
    "`eval`, for age": "eval age-run",
    "`eval`, for identity": "eval who-run",
    "`report`, for age": "report age-run",
    "`ifp --protocol lopo`": "ifp --data FGNET --protocol lopo",
    "`train` without `--data`, which is `make demo`": "train --out demo{again}",
}


def main(archive: str) -> None:
    print("| `ordcon` | Cold, s | Warm | Imports | MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(archive, folder := Path(scratch))
        for command in SET_UP:
            timed(command, folder, folder / "compiled")
        for number, (title, command) in enumerate(COMMANDS.items()):
            (cold, _, _), (warm, imports, peak) = (
                timed(command.format(again=again), folder, folder / f"compiled{number}")
                for again in ("", "-again")
            )
            print(f"| {title} | {cold:.1f} | {warm:.1f} | {imports / warm:.0%} | {peak:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1])
