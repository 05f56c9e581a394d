"""The 90% interval within bands of true age.

With one argument: a finished run's or cross-validation's own test faces. With a source too: the
model is calibrated on every other person there and scored on the rest, and then the reverse.

python benchmarks/intervals.py RUN [SOURCE]
"""

import sys

import numpy as np

import age_datasets
import ordcon_jax
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.training.engine.run import Run

_BANDS = {"All": (0, 131), "0-9": (0, 10), "10-19": (10, 20), "20-29": (20, 30), "30+": (30, 131)}


def show(
    title: str, truth: np.ndarray, value: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    print(f"\n{title}\n\n| True age | Faces | MAE | Coverage | Width |\n|---|---|---|---|---|")
    for name, (first, beyond) in _BANDS.items():
        own = (first <= truth) & (truth < beyond)
        columns = np.abs(value - truth), (low <= truth) & (truth <= high), high - low
        error, coverage, width = (column[own].mean() for column in columns)
        print(f"| {name} | {own.sum():,} | {error:.2f} | {coverage:.1%} | {width:.1f} |")


def on_halves(path: str, source: str) -> None:
    model, faces = ordcon_jax.load(path), age_datasets.load(source)
    features, truth = model.encode(model.read_set(faces))["ordered"], faces.labels
    show("As stored", truth, *model.estimate({"ordered": features}))
    is_odd = np.unique(faces.people, return_inverse=True)[1] % 2 == 1
    for name, own in (("even", ~is_odd), ("odd", is_odd)):
        calibrated = model.calibrated({"ordered": features[own]}, truth[own])
        answer = calibrated.estimate({"ordered": features[~own]})
        show(f"Calibrated on the {name} people", truth[~own], *answer)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        on_halves(*sys.argv[1:])
    else:
        scores = read_result(Run(sys.argv[1]))[1]
        show(sys.argv[1], *(scores[name] for name in ("truth", "age", "low", "high")))
