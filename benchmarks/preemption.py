"""Kill a run with SIGKILL at ten random moments, and compare it with one left alone.

python benchmarks/preemption.py
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from printing import print_table

KILLS = 10
OPTIONS = [
    "--preset=smoke",
    "--pretrain-steps=900",
    "--finetune-steps=900",
    "--checkpoint-seconds=0",
]


def train(out: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "ordcon_jax", "train", f"--out={out}", *OPTIONS]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def newest_step(run: Path) -> int:
    return max((int(p.name) for p in run.glob("checkpoints/*") if p.name.isdigit()), default=0)


def main(scratch: Path) -> None:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(scratch / "compiled")  # restarts are quicker
    alone, killed, rng = scratch / "alone", scratch / "killed", random.Random(0)
    if train(alone).wait():
        sys.exit("The undisturbed run failed")
    moments = []
    for step in sorted(rng.sample(range(1, 1200), KILLS)):
        process, target = train(killed), max(step, newest_step(killed) + 1)
        while process.poll() is None and newest_step(killed) < target:
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.2))  # a checkpoint is nearly always being written
        process.kill()
        if process.wait() >= 0:
            sys.exit("The run ended before it could be killed")
        moments.append(newest_step(killed))
    train(killed).wait()
    first, second = ((run / "model/model.safetensors").read_bytes() for run in (alone, killed))
    outcome = "The same, bit for bit" if first == second else "DIFFERENT"
    print_table(["Killed after steps", "Its model"], [[", ".join(map(str, moments)), outcome]])
    sys.exit(first != second)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
