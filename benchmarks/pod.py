"""Four hosts on loopback beside four devices of one, and then with each kind of trouble.

The bucket is the tests' mock of S3, behind the real client.

python benchmarks/pod.py
"""

import itertools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import ordcon_jax
from age_datasets.storage.files import as_path
from printing import print_table

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from buckets import S3Server

HOSTS = 4
OPTIONS = ["--preset=smoke", "--optimizer=lars", "--learning-rate=2", "--chunk-size=2"]
OPTIONS += ["--pretrain-steps=30", "--log-every=1000", "--checkpoint-seconds=5"]
Process = subprocess.Popen[str]


def start(out: str, devices: int, *more: str) -> Process:
    return subprocess.Popen(
        [sys.executable, "-m", "ordcon_jax", "train", f"--out={out}", *OPTIONS, *more],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def pod(out: str) -> list[Process]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", f"--hosts={HOSTS}"
    return [start(out, 1, *cluster, f"--host-id={host}") for host in range(HOSTS)]


def finish(hosts: list[Process]) -> None:
    for host in hosts:
        told = host.communicate()[1]
        if host.returncode:
            sys.exit(told)


def disturb(out: str, host: int, number: signal.Signals) -> list[str]:
    """Once there is a new checkpoint."""

    def saved() -> set[str]:
        folder = as_path(out) / "checkpoints"
        return {p.name for p in folder.iterdir() if p.name.isdigit()} if folder.exists() else set()

    before, hosts = saved(), pod(out)
    while hosts[0].poll() is None and saved() <= before:
        time.sleep(0.5)
    hosts[host].send_signal(number)
    sent = time.monotonic()
    for process in hosts:
        process.communicate()
    seconds, statuses = time.monotonic() - sent, [str(process.returncode) for process in hosts]
    outcome = f"All have ended after {seconds:.0f} s, with the statuses {', '.join(statuses)}."
    return [f"{number.name} to host {host}", outcome]


def difference(*runs: str) -> str:
    first, second = (jax.tree.leaves(ordcon_jax.load(run).variables) for run in runs)
    most = max(float(np.abs(a - b).max()) for a, b in zip(first, second, strict=True))
    return f"The weights differ by up to {most:.1g}." if most else "The same weights, bit for bit."


def main(scratch: str, server: S3Server) -> None:
    os.environ.update(server.environment)
    alone, calm, troubled = f"{scratch}/alone", f"{scratch}/calm", f"{server.new_bucket().url}/run"
    finish([start(alone, HOSTS)])
    finish(pod(calm))
    rows = [["Beside one host with four devices", difference(alone, calm)]]
    requests = itertools.count()
    server.fails = lambda *_: next(requests) % 20 == 0
    for host, number in ((2, signal.SIGTERM), (1, signal.SIGKILL), (0, signal.SIGKILL)):
        rows.append(disturb(troubled, host, number))
    finish(pod(troubled))
    rows.append(["That run, resumed, beside an undisturbed one", difference(troubled, calm)])
    print_table(["Run", "Outcome"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, S3Server() as mock:
        main(folder, mock)
