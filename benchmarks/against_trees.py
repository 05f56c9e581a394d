"""An experiment on a table of numbers, with boosted trees as one more arm. It prints JSON.

The trees get each run's own rows, and its validation chooses among three rates.

python benchmarks/against_trees.py wine-white.csv response OUT OBJECTIVE OBJECTIVE...
"""

import dataclasses
import json
import sys
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from age_datasets import DataOptions, Faces
from age_datasets.protocols.split import groups
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.evaluation.scorer import Scores
from ordcon_jax.evaluation.splits import read_split
from ordcon_jax.experiments.comparison import compare
from ordcon_jax.experiments.runner import run_experiment
from ordcon_jax.training.engine.run import Run

SEEDS, RATES = 3, (0.1, 0.03, 0.3)
ALIKE = {"readout": "auto", "finetune_steps": 30, "fold": 0}  # each seed deals the rows anew


def by_trees(table: Faces, run: Run) -> tuple[Scores, Scores]:
    """As they answer, and rounded to whole numbers."""
    split, inputs, labels = read_split(run), table.embeddings, table.labels
    fitted = [
        HistGradientBoostingRegressor("absolute_error", learning_rate=rate, random_state=0).fit(
            inputs[split.train], labels[split.train]
        )
        for rate in RATES
    ]

    def scores(digits: int) -> Scores:
        def answers(trees: HistGradientBoostingRegressor, rows: np.ndarray) -> np.ndarray:
            return trees.predict(inputs[rows]).round(digits)

        rows = split.validation
        best = min(fitted, key=lambda trees: np.abs(answers(trees, rows) - labels[rows]).mean())
        return read_result(run)[1] | {"age": answers(best, split.test)}

    return scores(12), scores(0)


def main(path: str, label: str, out: str, *objectives: str) -> None:
    data = Data.open(path, DataOptions(label=label))
    result = run_experiment(
        "objective", data, out, seeds=SEEDS, values=objectives, tune=True, **ALIKE
    )
    # The first arm's chosen runs, for the trees to be paired with.
    first, ours, trees, rounded = Path(out, "objective", f"objective-{objectives[0]}"), [], [], []
    for seed in range(SEEDS):
        tried = map(Run, first.glob(f"*/seed-{seed}/fold-0"))
        run = min(tried, key=lambda run: min(read_result(run)[0]["validation"].values()))
        both = by_trees(data.faces, run)
        for arm, scores in zip((ours, trees, rounded), (read_result(run)[1], *both), strict=True):
            arm.append(scores)
    arms = {"": ours, "boosted trees": trees, "boosted trees, rounded": rounded}
    again, *added = compare(arms, groups(data.faces), read_result(run)[0]).arms
    assert again.measures == result.arms[0].measures
    added = [dataclasses.replace(arm, means={}) for arm in added]  # the intervals were not theirs
    print(json.dumps(dataclasses.replace(result, arms=result.arms + added).to_json()))


if __name__ == "__main__":
    main(*sys.argv[1:])
