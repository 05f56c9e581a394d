"""Every fold of a protocol."""

import dataclasses
import os
from typing import Any

import numpy as np

from age_datasets.progress import progress_bar
from ordcon_jax.evaluation import scoring
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train_split
from ordcon_jax.evaluation.results import read_result, write_result
from ordcon_jax.evaluation.splits import Plan
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import Run

_PER_FOLD = {"age": ("mae", "baseline_mae", "cs5"), "identity": ("rank1", "rank1_gap10")}


def cross_validate(data: Data, config: Config, out: str | os.PathLike[str]) -> dict[str, Any]:
    """Train each fold into a run below `out`, passing over the finished ones.

    The top-level figures pool all test images. `mean_over_folds`, which is what the paper prints,
    weighs each fold alike, and `std_over_folds` is the spread.
    """
    config.check()
    whole = Run(out)
    plan = Plan(data, config, whole)
    data, config, folds = plan.data, plan.config, len(plan.protocol)
    measures = _PER_FOLD[config.task]
    results, scores = [], []
    with whole.claimed("crossval", config, data.record()):
        with progress_bar("Folds", folds, shown=hosts.is_leader()) as advance:
            for fold in range(folds):
                run = Run(whole.folder / f"fold-{fold}")
                own = dataclasses.replace(config, fold=fold)
                results.append(train_split(data, plan.split(fold, run), own, run))
                scores.append(read_result(run)[1])
                advance()
        columns = {
            name: [result[name] for result in results if result[name] is not None]
            for name in measures
        }
        pooled = scoring.pool(scores)
        summary = {
            **scoring.describe(data.faces),
            "protocol": config.protocol,
            **scoring.pool_context(results),
            **scoring.summarise(pooled),
            "mean_over_folds": {name: float(np.mean(v)) for name, v in columns.items() if v},
            "std_over_folds": {
                name: float(np.std(v, ddof=1)) for name, v in columns.items() if len(v) > 1
            },
            "folds": [
                {name: result[name] for name in ("fold", "images", *measures, "resumed_from_step")}
                for result in results
            ],
        }
        hosts.on_leader(lambda: write_result(whole, summary, pooled))
    return summary
