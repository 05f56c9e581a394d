"""An identity model's threshold, from people whom the scoring model has not learned."""

from typing import TYPE_CHECKING

import numpy as np

from age_datasets.matching.thresholds import (
    ENOUGH_PEOPLE,
    Impostors,
    Threshold,
    calibrate,
    calibration_folds,
    informative_pairs,
)
from age_datasets.progress import log
from ordcon_jax.training.engine.loop import run_stages
from ordcon_jax.training.engine.run import Run
from ordcon_jax.trunks.base import Variables

if TYPE_CHECKING:
    from ordcon_jax.training.tasks.identity import IdentityTask

_MOST_FOLD_IMAGES = 2000


class Calibration:
    """The validation people where they are enough. Otherwise it cross-fits: the recipe is trained
    again without each third of the training people, who are then scored with the validation people.
    """

    def __init__(self, task: "IdentityTask") -> None:
        self.task, self.rate = task, task.config.identity.false_accept_rate
        people, train = task.examples.groups, task.examples.train
        is_enough = len(np.unique(people[task.judged])) >= ENOUGH_PEOPLE
        if is_enough and self.rate * informative_pairs(people[task.judged]) >= 1:
            self.folds = []
        else:
            self.folds = calibration_folds(people[train], task.seed)

    @property
    def pairs(self) -> int:
        """How many pairs the threshold will rest on."""
        people = self.task.examples.groups
        own = informative_pairs(people[self.task.judged])
        return own + sum(informative_pairs(people[self._scored(held)]) - own for held in self.folds)

    def threshold(self, variables: Variables, run: Run | None) -> Threshold:
        task = self.task
        parts = [task.impostors(variables, task.judged)]
        validating = np.unique(parts[0].people)
        for number, held in enumerate(self.folds):
            log.info(f"Cross-fitting the threshold: {number + 1} of {len(self.folds)}")
            own = run and Run(run.folder / "calibration" / str(number))
            scores, people = self._cross_fitted(held, own)
            is_new = ~np.isin(people, validating).all(-1)
            parts.append(Impostors(scores[is_new], people[is_new]))
        # A run that began without the check keeps going, at the rate that it can measure.
        return calibrate(Impostors.joined(parts), max(self.rate, min(1 / self.pairs, 0.5)))

    def _cross_fitted(self, held: np.ndarray, run: Run | None) -> Impostors:
        task = self.task.keeping(~held)
        if run:
            run.folder.mkdir(parents=True, exist_ok=True)
        outcome = run_stages(task.stages(), task.initialise, run, task.config.operations)
        return task.impostors(outcome.variables, self._scored(held))

    def _scored(self, held: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [self.task.judged, self.task.examples.train[held][:_MOST_FOLD_IMAGES]]
        )
