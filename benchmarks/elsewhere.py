"""Age models on another set: as they are stored, and calibrated on half of its people.

Each half is scored by the intervals that the other half gave.

python benchmarks/elsewhere.py SOURCE RUN...
"""

import sys
from pathlib import Path

import numpy as np

import age_datasets
import ordcon_jax
from age_datasets.metrics.bootstrap import mean_with_interval
from age_datasets.protocols.split import groups
from ordcon_jax.evaluation.evaluate import unseen_part
from ordcon_jax.formatting import number, percent, with_interval
from printing import print_table


def measure(run: str, source: str) -> list[str]:
    model, faces = ordcon_jax.load(run), age_datasets.load(source)
    rows = unseen_part(faces, model).test
    features = model.encode(model.read_set(faces), rows)["ordered"]
    truth, people = faces.labels[rows], groups(faces)[rows]
    stored = np.array(model.estimate({"ordered": features}))
    calibrated, is_odd = stored.copy(), np.unique(people, return_inverse=True)[1] % 2 == 1
    for own in (is_odd, ~is_odd):
        fitted = model.calibrated({"ordered": features[own]}, truth[own])
        calibrated[:, ~own] = fitted.estimate({"ordered": features[~own]})
    errors = stored[0] - truth
    cells = [
        f"`{Path(run).name}`",
        with_interval(vars(mean_with_interval(np.abs(errors), people)), number),
        number(np.abs(model.baseline - truth).mean()),
        f"{errors.mean():+.1f}",
    ]
    for _, low, high in (stored, calibrated):
        inside = mean_with_interval(1.0 * ((low <= truth) & (truth <= high)), people)
        cells += [with_interval(vars(inside), percent), f"{np.mean(high - low):.1f}"]
    return cells


if __name__ == "__main__":
    titles = ["Run", "MAE", "The training median's", "Mean error", "Inside the 90% interval"]
    titles += ["Its width", "Inside, once calibrated", "Width"]
    print_table(titles, (measure(run, sys.argv[1]) for run in sys.argv[2:]))
