"""The public functions that `loss_speed.py` leaves out: a first call, and then a second.

python benchmarks/functions.py [ROWS ...]

All data is synthetic. Nothing is under the caller's `jit`, and each size's first call compiles.
Photos go through `--preset smoke` models, so that whatever is not the network shows.
"""

import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import age_datasets
import ifp
import ordcon_jax
from commands import PHOTOS_EACH, SIZES, write_people
from ifp.settings import Settings
from ordcon_jax import losses
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train

WIDTH, CLASSES = 128, 101
Calls = Iterator[tuple[str, Callable[[], Any]]]


def beside_the_losses(rows: int, _: Path) -> Calls:
    rng, years = np.random.default_rng(0), np.arange(float(CLASSES), dtype=np.float32)
    z, logits, proxies = (
        jax.device_put(rng.normal(size=shape).astype(np.float32))
        for shape in ((rows, WIDTH), (rows, CLASSES), (CLASSES, WIDTH))
    )
    labels = rng.integers(CLASSES, size=rows)
    yield "index_labels", lambda: losses.index_labels(labels / 3)
    yield "mean_proxies", lambda: losses.mean_proxies(z, labels, CLASSES)
    yield "proxy_logits", lambda: losses.proxy_logits(z, proxies)
    yield "expected_label", lambda: losses.expected_label(logits, years)
    yield "median_label", lambda: losses.median_label(logits, years)
    yield "ranked_label", lambda: losses.ranked_label(logits[:, 1:], years)
    yield "cross_entropy_loss", lambda: losses.cross_entropy_loss(logits, labels)
    yield (
        "label_distribution_loss",
        lambda: losses.label_distribution_loss(logits, years[labels], label_values=years),
    )
    yield "alignment", lambda: losses.alignment(z, z[::-1])
    yield "divergence", lambda: losses.divergence(z, labels)


def on_tables(rows: int, folder: Path) -> Calls:
    inputs = np.random.default_rng(0).normal(size=(rows, 20))
    labels, paths = np.sin(inputs[:, 0]) + inputs[:, 1], map(str, itertools.count())
    yield "fit", lambda: ordcon_jax.fit(inputs, labels)
    model = ordcon_jax.fit(inputs, labels)
    yield "predict", lambda: model.predict(inputs)
    yield "embed", lambda: model.embed(inputs)
    yield "save", lambda: model.save(folder / next(paths))
    yield "load", lambda: ordcon_jax.load(folder / "0")
    yield "export, to ONNX", lambda: model.export(folder / next(paths), "onnx")


def on_photos(rows: int, folder: Path) -> Calls:
    write_people(people := folder / "people", range(rows // PHOTOS_EACH))
    yield "age_datasets.load", lambda: age_datasets.load(people)
    for task in ("age", "identity"):
        config = ordcon_jax.make_config("smoke", task=task, false_accept_rate=0.05)
        train(Data.open(people), config, folder / task)
    ages, who = ordcon_jax.load(folder / "age"), ordcon_jax.load(folder / "identity")
    photos, faces = sorted(people.glob("*/*.jpg")), age_datasets.load(people)
    some = photos[::PHOTOS_EACH]
    yield "predict_age, of a tenth", lambda: ages.predict_age(some)
    yield "verify", lambda: who.verify(*photos[:2])
    gallery = who.enrol(people)
    yield "identify, a tenth among all", lambda: who.identify(some, gallery)
    yield "Gallery.save", lambda: gallery.save(folder / "known")

    for extractor in (ifp.RawPixels, ifp.FaceLBP, ifp.RegionLBP):
        yield extractor.__name__, lambda kind=extractor: kind().transform(faces.images)
    codes, classifier = ifp.RegionLBP().transform(faces.images), ifp.IFPClassifier()
    yield "IFPClassifier.fit", lambda: classifier.fit(codes, faces.people)
    yield "IFPClassifier.predict, of a tenth", lambda: classifier.predict(codes[::PHOTOS_EACH])
    yield "FaceMatcher.fit", lambda: ifp.FaceMatcher.fit(faces, Settings(false_accept_rate=0.05))


def milliseconds(call: Callable[[], Any]) -> str:
    start = time.perf_counter()
    jax.block_until_ready(call())
    spent = 1000 * (time.perf_counter() - start)
    return f"{spent:,.{int(spent < 10)}f}"


def main(*sizes: str) -> None:
    counts, cells = [int(size) for size in sizes] or SIZES, {}
    for rows in counts:
        jax.clear_caches()
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TFDS_DATA_DIR"] = str(Path(scratch, "store"))
            for calls in (beside_the_losses, on_tables, on_photos):
                for name, call in calls(rows, Path(scratch)):
                    cells.setdefault(name, []).extend(milliseconds(call) for _ in range(2))
                    print(rows, name, *cells[name][-2:], file=sys.stderr, flush=True)
    titles = (f"{rows:,} rows: first, ms | Second" for rows in counts)
    print(f"| Call | {' | '.join(titles)} |\n|---|{'---|' * 2 * len(counts)}")
    for name, row in cells.items():
        function, comma, rest = name.partition(",")
        print(f"| `{function}`{comma}{rest} | {' | '.join(row)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
