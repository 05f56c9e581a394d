"""Helpers that several test files use."""

import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import ordcon_jax
from age_datasets import Faces
from age_datasets.drawing import draw_face
from ordcon_jax.cli import main
from ordcon_jax.training.engine.pace import MEASURES


class Cli:
    """Runs `ordcon` in this process."""

    def __init__(self, capsys):
        self.capsys = capsys
        self.stderr = ""

    def _run(self, arguments):
        self.capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        stdout, self.stderr = self.capsys.readouterr()
        return status, stdout

    def text(self, *arguments):
        status, stdout = self._run(arguments)
        assert status == 0, self.stderr
        return stdout

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def error(self, *arguments):
        """The one line of a refusal."""
        status, stdout = self._run(arguments)
        assert status != 0
        assert not stdout
        *_, line = self.stderr.splitlines()
        assert line.startswith("ordcon: ")
        return line


def start(*arguments, devices=1, module="ordcon_jax", **environment):
    """`ordcon` as a process of its own."""
    flags = os.environ["XLA_FLAGS"].replace("device_count=4", f"device_count={devices}")
    process = subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        env=os.environ
        | {"XLA_FLAGS": flags, "PYTHONPATH": str(Path(__file__).parent)}
        | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    if hasattr(os, "sched_setaffinity"):  # hosts on one core would wait for each other
        os.sched_setaffinity(process.pid, os.sched_getaffinity(os.getppid()))
    return process


def finish(process):
    stdout, stderr = process.communicate(timeout=400)
    assert process.returncode == 0, stderr
    return json.loads(stdout)


def save_face(path, person=1, age=30, shot=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    draw_face(person, age, shot).photo.save(path, **({"format": "JPEG", "quality": 92} | options))
    return path


def write_embeddings(path, people=30, each=8, seed=0):
    """Synthetic embeddings: a person's own point, plus a large drift with age, plus noise."""
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(people), each)
    ages = rng.integers(0, 48, len(owners))
    drift = np.random.default_rng(99).normal(size=(2, 24))
    points = rng.normal(size=(people, 24))[owners] + rng.normal(size=(len(owners), 24)) / 2
    points += np.stack([ages / 12, np.sqrt(ages)], -1) @ drift * 2
    np.savez(path, embeddings=points, ages=ages, people=[f"p{owner:02}" for owner in owners])
    return path


def population(people, each, seed):
    """Half of the people are of one kind, and so resemble each other, as children do."""
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(people), each)
    points = rng.normal(size=(people, 24))
    points[::2, 0] += 3
    return np.float32(points[owners] + rng.normal(size=(len(owners), 24)) * 0.45), owners


def labelled(people, ages=None, digests=None, **columns):
    """`Faces` with labels and no pixels."""
    count = len(people)
    fields = {
        "images": np.zeros((count, 0, 0, 3), np.uint8),
        "ages": np.float32(np.arange(count) % 50 if ages is None else ages),
        "people": np.array(people, str),
        "files": np.array([f"{row}.jpg" for row in range(count)]),
        "genders": np.full(count, ""),
        "ethnicities": np.full(count, ""),
        "digests": np.array(
            [f"{d:024x}"[::-1] for d in (range(count) if digests is None else digests)]
        ),
        "dataset": "csv",
    }
    return Faces(**(fields | {name: np.array(column) for name, column in columns.items()}))


def weights(run):
    return ordcon_jax.load(run).variables


def losses_in(run):
    """The log, without the times."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [{key: line[key] for key in line.keys() - {*MEASURES}} for line in lines]


def assert_trees_close(first, second, **tolerance):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, **tolerance), first, second)


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


SMOKE = ("--preset", "smoke")
# Makes a split, a model and a result, and spends no time on training.
UNTRAINED = (*SMOKE, "--pretrain-steps", 0, "--finetune-steps", 0)
TINY_GENERATOR = ("--guide", "critics", "--steps", 1, "--image-size", 16, "--width", 2)
TINY_GENERATOR += ("--age-group-years", 40)
UNALIGNED = ("--landmarks", "none")


def write_table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


def save_noise(path, seed=None):
    """A small image that is like no other, for tests that look for no face."""
    rng = np.random.default_rng(zlib.crc32(path.as_posix().encode()) if seed is None else seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8))
    coarse.resize((96, 96), Image.Resampling.BICUBIC).save(path, "PNG")
    return path


def edit_npz(path, out=None, **changes):
    """None removes a key."""
    arrays = dict(np.load(path)) | changes
    np.savez(out or path, **{key: value for key, value in arrays.items() if value is not None})
    return out or path


def split_of(run):
    return json.loads((run / "split.json").read_text())["rows"]


def made_up_table(rows, seed=0):
    """Synthetic: four columns, of which the label depends on two."""
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(rows, 4))
    return columns, columns[:, 0] + np.tanh(2 * columns[:, 1]) + rng.normal(0, 0.2, rows)
