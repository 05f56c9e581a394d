"""Every fold of a protocol."""

import dataclasses
import os
from collections.abc import Iterator

import numpy as np

from age_datasets.progress import Progress
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import plan, train_split
from ordcon_jax.evaluation.results import Result, Spread, read_result, write_result
from ordcon_jax.evaluation.scorer import pool
from ordcon_jax.evaluation.scoring import SCORERS, Context
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.presets import Recipe

_MOST_COPIES_OF_A_TRUNK = 100  # under loio, FG-NET's folds would hold 38 GB of the same SFace


def cross_validate(data: Data, config: Config, out: str | os.PathLike[str]) -> Result:
    """Train each fold into a run below `out`, passing over the finished ones.

    Returns:
        The figures of all test rows together, with their `spread` over the folds.
    """
    whole = Run(out)
    recipe, folds = plan(data, config, whole, "crossval")
    data, config, count = folds.data, recipe.config, len(folds.protocol)
    results, scores = [], []
    is_repetitive = count > _MOST_COPIES_OF_A_TRUNK and config.pretraining.frozen_layers == "all"
    with whole.claimed("crossval", config, data.record()):
        with Progress("Folds", count, shown=hosts.is_leader()) as progress:
            for fold, (own, run) in enumerate(fold_runs(whole, recipe, count)):
                keeps_model = fold == 0 or not is_repetitive
                split = folds.split(fold, run)
                results.append(train_split(data, split, own, run, keeps_model=keeps_model))
                scores.append(read_result(run)[1])
                progress.update()
        scorer, pooled = SCORERS[config.task], pool(scores)
        result = Result(
            config.task,
            recipe.label,
            Context.pooled([result.context for result in results]),
            scorer.summarise(pooled, recipe.label),
            spread=_spread(results, scorer.per_fold),
        )
        hosts.on_leader(lambda: write_result(whole, result, pooled, data.faces))
    return result


def fold_runs(whole: Run, recipe: Recipe, count: int) -> Iterator[tuple[Recipe, Run]]:
    for fold in range(count):
        splitting = dataclasses.replace(recipe.config.splitting, fold=fold)
        yield recipe.split_by(splitting), Run(whole.folder / f"fold-{fold}")


def _spread(results: list[Result], measures: tuple[str, ...]) -> Spread:
    columns = {name: [r[name] for r in results if r[name] is not None] for name in measures}
    listed = ("fold", "images", *measures, "resumed_from_step")
    return Spread(
        {name: float(np.mean(values)) for name, values in columns.items() if values},
        {
            name: float(np.std(values, ddof=1))
            for name, values in columns.items()
            if len(values) > 1
        },
        [{name: result[name] for name in listed} for result in results],
    )
