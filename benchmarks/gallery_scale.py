"""Enrolling, saving, opening and searching galleries of synthetic 128-wide embeddings.

Each person has two faces. The peer is a bare NumPy search, with no people and no threshold.

python benchmarks/gallery_scale.py
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ordcon_jax
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train
from timing import race

STRANGERS = 2000


def write_people(path: Path, people: int, each: int, seed: int) -> np.ndarray:
    rng, owners = np.random.default_rng(seed), np.repeat(np.arange(people), each)
    points = rng.normal(size=(people, 128))[owners] + rng.normal(size=(len(owners), 128)) / 2
    np.savez(path, embeddings=np.float32(points), people=owners, ages=np.arange(len(owners)) % 48)
    return np.float32(points)


def timed(action: Callable[[], Any]) -> tuple[Any, str]:
    start = time.perf_counter()
    return action(), f"{time.perf_counter() - start:.2f} s"


def row(model: ordcon_jax.IdentityModel, faces: int, folder: Path) -> list[str]:
    source, file = folder / f"{faces}.npz", folder / f"{faces}.gallery"
    points = write_people(source, faces // 2, 2, 1)
    strangers = write_people(folder / "strangers.npz", STRANGERS, 1, 2)
    gallery, enrolling = timed(lambda: model.enrol(source))
    saving = timed(lambda: gallery.save(file))[1]
    gallery, opening = timed(lambda: (opened := model.enrol(file)).index() and opened)
    features = model.embed(points)
    seconds = race(
        {
            "ours": lambda: model.identify(strangers[0], gallery),
            "bare": lambda: np.argpartition(features @ model.embed(strangers[0])[0], -5),
        },
        21,
    )
    named = np.mean([one.person is not None for one in model.identify(strangers, gallery)])
    searches = [f"{1000 * one:.1f} ms" for one in seconds.values()]
    size = f"{file.stat().st_size / 1e6:.1f} MB"
    return [f"{faces:,}", enrolling, saving, opening, size, *searches, f"{named:.1%}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_people(folder / "own.npz", 200, 8, 0)
        config = ordcon_jax.make_config(task="identity", protocol="all", pretrain_steps=50)
        train(Data.open(folder / "own.npz"), config, folder / "run")
        model = ordcon_jax.load(folder / "run")
        print("| Faces | Enrol | Save | Open | File | One search | Bare | Strangers named |")
        print("|---" * 8 + "|")
        for faces in (1000, 10_000, 100_000):
            print("|", " | ".join(row(model, faces, folder)), "|")
