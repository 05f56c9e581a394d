"""A dry run's memory and time beside those of the run that follows it. It reads Linux's /proc.

python benchmarks/dry_run.py [ordcon train's flags]
"""

import contextlib
import ctypes
import io
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from ordcon_jax.cli import main
from ordcon_jax.cli.process import keep_compiled_programs
from printing import print_table


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def compare(out: str, *flags: str) -> None:
    command = ["train", "--out", out, *flags, "--json"]
    dry = [sys.executable, "-m", "ordcon_jax", *command, "--dry-run"]
    plan = json.loads(subprocess.run(dry, check=True, stdout=subprocess.PIPE).stdout)
    keep_compiled_programs()
    from ordcon_jax.training.engine import loop
    from ordcon_jax.training.engine.keeper import Keeper

    place, validate = loop.starting_state, loop._Loop._validate
    write, before, peaks, starts = Keeper._write, [], [], []

    def placing(*arguments: Any) -> Any:
        """From here, with the step compiled, to the stage's first validation."""
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before.append(resident("VmRSS"))
        starts.append(time.perf_counter())
        return place(*arguments)

    def validating(*arguments: Any) -> str:
        if len(peaks) < len(before):
            peaks.append(resident("VmHWM") - before[-1])
        return validate(*arguments)

    def writing(keeper: Keeper, *arguments: Any) -> None:
        """To the end, so that a checkpoint's copies do not count as the next stage's step."""
        write(keeper, *arguments)
        keeper.let_writing_end()

    loop.starting_state, loop._Loop._validate, Keeper._write = placing, validating, writing
    with contextlib.redirect_stdout(io.StringIO()):
        main(command)
    seconds = time.perf_counter() - starts[0]
    rows = [
        [
            f"Memory: {stage['name']}",
            *(f"{size / 1e6:,.0f} MB" for size in (stage["memory_bytes"], peak)),
        ]
        for stage, peak in zip(plan["stages"], peaks, strict=False)
    ]
    rows.append(["Time", f"{plan['seconds']:.0f} s", f"{seconds:.0f} s"])
    print_table(["What", "Planned", "Real"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare(f"{folder}/run", *sys.argv[1:])
