"""An ordered label: pre-training by the objective, then fine-tuning of a head (section III-C)."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from age_datasets import InputError
from age_datasets.metrics.estimates import mean_absolute_error
from ordcon_jax.inference.flax_models import FlaxOrdered, fit_intervals, read_out
from ordcon_jax.inference.intervals import Reading
from ordcon_jax.models.heads import Readout
from ordcon_jax.training.engine.loop import Validation
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.engine.steps import Batch, Loss, Metrics
from ordcon_jax.training.objectives.base import Objective
from ordcon_jax.training.objectives.built_in import L1
from ordcon_jax.training.tasks.base import MOST_FITTING_ROWS, PRETRAIN, Task, evenly
from ordcon_jax.training.tasks.learner import Learner, Pass, part, with_part
from ordcon_jax.training.tasks.readouts import least_squares_head, prototype_readouts
from ordcon_jax.trunks.base import Variables


@dataclasses.dataclass(frozen=True)
class _OrderedLoss:
    learner: Learner
    objective: Objective
    how: Pass

    def __call__(
        self, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]:
        views, changed = self.learner.forward(variables, batch, step, self.how)
        return {
            "loss": self.learner.ordered_loss(self.objective, variables, views, self.how)
        }, changed


class _Judged(NamedTuple):
    """A readout, what it reads in the validation rows, and its error."""

    readout: Readout
    reading: Reading
    error: float


class OrderedTask(Task):
    _encoded: tuple[tuple[Variables, str, np.ndarray], ...] = ()

    @property
    def judged(self) -> np.ndarray:
        """The validation rows that choose the model and calibrate it."""
        return evenly(self.examples.validation, MOST_FITTING_ROWS)

    @property
    def encoded_rows(self) -> int:
        uses_fitting = self.config.selection.readout != "head" or not self.recipe.objective.head
        return max(self.validations, 1) * (len(self.judged) + len(self.fitting) * uses_fitting)

    def check_labels(self, labels: np.ndarray) -> None:
        if labels.min() == labels.max():
            name = self.recipe.label.name
            raise InputError(
                f"the training rows all have one {name}, {labels[0]:g}: add rows with other values"
            )

    def check_promises(self) -> None:
        if len(self.label_values) < 2:
            raise InputError(
                f"every {self.recipe.label.name} falls in one group: narrow the groups"
            )

    def loss(self, stage: str) -> Loss:
        objective = self.recipe.objective
        keeps_own = stage == PRETRAIN or objective.head
        return _OrderedLoss(self.learner, objective if keeps_own else L1, self.pass_of(stage))

    def batch(self, stage: str, step: int) -> Batch:
        return self.shuffled(stage, step)

    def begin_finetuning(self, variables: Variables) -> Variables:
        return with_part(variables, "head", self._trained_head(variables))

    def validate(self, variables: Variables) -> Validation:
        return _validation(self._judged(variables))

    @staticmethod
    def error(metrics: dict[str, float]) -> float:
        return min(metrics.values())

    def finish(self, variables: Variables, run: Run | None) -> FlaxOrdered:
        judged, examples = self._judged(variables), self.examples
        kind, best = min(judged.items(), key=lambda item: item[1].error)
        truth, label = examples.labels[self.judged], self.recipe.label
        origin = float(self.label_values[0]) if self.scale.reach else 0.0
        return FlaxOrdered(
            scale=self.scale,
            readout=best.readout,
            intervals=fit_intervals(best.reading, truth, label, self.scale, origin, self._chooses),
            grades=self._grades(),
            **self.model_fields(variables, _validation(judged), kind),
        )

    @property
    def _chooses(self) -> bool:
        """Whether validation has more than one model or readout to choose from."""
        selection = self.config.selection
        models = selection.validations * sum(length.steps > 0 for length in self.lengths.values())
        return models > 1 or selection.readout != "head" or bool(self.head.for_grades)

    def _grades(self) -> tuple[float, ...]:
        distinct = np.unique(self.examples.labels[self.rows])
        return tuple(distinct.tolist()) if len(distinct) == len(self.label_values) else ()

    def _features(self, variables: Variables, of: str) -> np.ndarray:
        """Of the "fitting" or the "validation" rows. Either stage's are asked for again."""
        for known, name, features in self._encoded:
            if known is variables and name == of:
                return features
        rows = self.examples.train[self.fitting] if of == "fitting" else self.judged
        features = self.features(variables, rows)["ordered"]
        self._encoded = (*self._encoded[-3:], (variables, of, features))
        return features

    def _trained_head(self, variables: Variables) -> Variables:
        """The head, fitted by least squares while training has left it at zero."""
        head = part(variables, "head")
        if self.recipe.objective.head or head["params"]["dense"]["kernel"].any():
            return head
        features = self._features(variables, "fitting")
        return least_squares_head(features, self.targets[self.fitting], self.label_values)

    def _judged(self, variables: Variables) -> dict[str, _Judged]:
        """The best readout of each allowed kind."""
        examples, allowed = self.examples, self.config.selection.readout
        candidates: dict[str, list[Readout]] = {}
        if allowed != "prototypes":
            trained, values = self._trained_head(variables), np.float32(self.label_values)
            heads = [self.head, self.head.for_grades if self._grades() else None]
            candidates["head"] = [Readout(head, trained, values) for head in heads if head]
        if allowed != "head":
            groups = examples.groups[examples.train[self.fitting]]
            columns = self.targets[self.fitting], self.labels[self.fitting], groups
            candidates["prototypes"] = prototype_readouts(
                self._features(variables, "fitting"), *columns
            )
        features, truth = self._features(variables, "validation"), examples.labels[self.judged]

        def judge(readout: Readout) -> _Judged:
            reading = read_out(readout, features)
            error = mean_absolute_error(self.scale.original(reading.estimates), truth)
            return _Judged(readout, reading, error)

        judged = {
            name: min(map(judge, readouts), key=lambda one: one.error)
            for name, readouts in candidates.items()
            if readouts
        }
        if not judged:
            raise InputError(
                'too few people for prototypes that hide each one: use `readout="head"`'
            )
        return judged


def _validation(judged: dict[str, _Judged]) -> Validation:
    errors = {f"mae_{name}": one.error for name, one in judged.items()}
    return Validation(OrderedTask.error(errors), errors)
