"""Training one arm of an experiment. Every run is an ordinary one, so all of it resumes."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from etils import epath

from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import plan, train_split
from ordcon_jax.evaluation.results import Result, read_result
from ordcon_jax.evaluation.scorer import Scores, pool
from ordcon_jax.evaluation.scoring import Context
from ordcon_jax.experiments.catalogue import Settings
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.optimizers import peak_rate
from ordcon_jax.training.presets import Recipe, changed
from ordcon_jax.training.tasks import TASKS

TUNED = ("temperature", "learning_rate")
_TUNING_FACTORS = (1, 1 / 3, 3)


def candidates(recipe: Recipe) -> dict[str, Settings]:
    """Three settings for any objective: of its temperature or, if it has a head, of its rate."""
    config, objective = recipe.config, recipe.objective
    if objective.head:
        field, usual = "learning_rate", peak_rate(config.pretraining, config.pretraining.batch_size)
    else:
        field, usual = "temperature", config.loss.temperature or objective.temperature
    values = (float(f"{usual * factor:.2g}") for factor in _TUNING_FACTORS)
    return {f"{field}-{value:g}".replace("_", "-"): {field: value} for value in values}


class Trained(NamedTuple):
    """`runs` are the chosen ones, by seed and then by fold. `choices` counts their options."""

    runs: list[list[Run]]
    choices: dict[str, int]

    def scores(self) -> tuple[Result, list[Scores]]:
        """A result with the first seed's caveats, and each seed's pooled scores."""
        read = [[read_result(run) for run in folds] for folds in self.runs]
        context = Context.pooled([result.context for result, _ in read[0]])
        pooled = [pool([scores for _, scores in folds]) for folds in read]
        return dataclasses.replace(read[0][0][0], context=context), pooled


@dataclasses.dataclass(frozen=True, eq=False)
class ArmPlan:
    """All the runs of one arm.

    Attributes:
        options: The settings among which validation chooses, by their folders' names.
        is_used_later: Its models will be scored on another set.
    """

    data: Data
    config: Config
    folder: epath.Path
    options: dict[str, Settings]
    folds: list[int]
    seeds: int
    is_used_later: bool

    def train(self, after_each_fold: Callable[[], object]) -> Trained:
        """A seed takes an earlier one's choice only if it has the same test rows: otherwise some of
        its own would have helped to choose."""
        runs: list[list[Run]] = [[] for _ in range(self.seeds)]
        choices: dict[tuple[int, bytes], str] = {}
        for fold in self.folds:
            for later in range(self.seeds):
                usual = self._run(next(iter(self.options)), fold, later)
                test = plan(self.data, self._config({}, fold, later), usual, "train")[1]
                key = fold, test.split(fold, usual).test.tobytes()
                error = functools.partial(self._validation_error, fold=fold, later=later)
                if key in choices:
                    error(choices[key])
                else:
                    choices[key] = min(self.options, key=error)
                runs[later].append(self._run(choices[key], fold, later))
            after_each_fold()
        return Trained(runs, dict(Counter(choices.values())))

    def _config(self, option: Settings, fold: int, later: int) -> Config:
        return changed(self.config, fold=fold, seed=self.config.splitting.seed + later, **option)

    def _run(self, option: str, fold: int, later: int) -> Run:
        if self.is_used_later and len(self.folds) == len(self.options) == self.seeds == 1:
            return Run(self.folder)  # a short path, for `init_from`
        seed = self.config.splitting.seed + later
        return Run(self.folder / option / f"seed-{seed}" / f"fold-{fold}")

    def _validation_error(self, option: str, fold: int, later: int) -> float:
        """Trains that run, if need be."""
        run, config = (
            self._run(option, fold, later),
            self._config(self.options[option], fold, later),
        )
        recipe, folds = plan(self.data, config, run, "train")
        # Hundreds of runs would each hold the same frozen trunk.
        keeps = self.is_used_later or recipe.config.pretraining.frozen_layers != "all"
        result = train_split(folds.data, folds.split(fold, run), recipe, run, keeps_model=keeps)
        return TASKS[result.task].error(result["validation"])
