"""Default `fit` beside boosted trees, in five folds of a table of numbers.

python benchmarks/tables.py wine-white.csv response [OBJECTIVE ...]
"""

import sys
import time

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold

import age_datasets
import ordcon_jax


def main(path: str, label: str, *objectives: str) -> None:
    table = age_datasets.load(path, label=label)
    inputs, labels = table.embeddings, table.labels
    folds = list(KFold(5, shuffle=True, random_state=0).split(inputs))
    print("| Model | MAE | 90% interval: coverage, width | Seconds a fold |\n|---|---|---|---|")
    for name in ("trees", None, *objectives):
        answers, seconds = np.full((3, len(labels)), np.nan), []
        for train, test in folds:
            start = time.perf_counter()
            if name == "trees":
                trees = HistGradientBoostingRegressor(loss="absolute_error")
                answers[0, test] = trees.fit(inputs[train], labels[train]).predict(inputs[test])
            else:
                model = ordcon_jax.fit(inputs[train], labels[train], objective=name)
                answers[:, test] = model.predict(inputs[test])
            seconds.append(time.perf_counter() - start)
        value, low, high = answers
        inside = np.mean((low <= labels) & (labels <= high))
        interval = "" if name == "trees" else f"{inside:.1%}, {np.mean(high - low):.3g}"
        print(
            f"| {name or 'fit'} | {np.abs(value - labels).mean():.4g} | {interval} "
            f"| {min(seconds):.1f} to {max(seconds):.1f} |",
            flush=True,
        )
        if name == "trees" and (labels % 1 == 0).all():
            print(f"| trees, rounded | {np.abs(value.round() - labels).mean():.4g} | | |")


if __name__ == "__main__":
    main(*sys.argv[1:])
