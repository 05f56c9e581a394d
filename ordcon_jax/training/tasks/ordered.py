"""Age estimation: contrastive pre-training, then L1 fine-tuning (section III-C)."""

import jax
import numpy as np

from age_datasets import Framing, InputError
from ordcon_jax.inference.intervals import calibrate_intervals
from ordcon_jax.inference.model import Model
from ordcon_jax.models.encoder import Variables
from ordcon_jax.models.heads import Readout
from ordcon_jax.training.engine.steps import Batch, Metrics
from ordcon_jax.training.objectives import OBJECTIVES
from ordcon_jax.training.tasks.base import PRETRAIN, Task
from ordcon_jax.training.tasks.readouts import (
    best_readout,
    head_readout,
    least_squares_head,
    prototype_readouts,
)
from ordcon_jax.training.variables import part, with_part


class AgeTask(Task):
    _encoded: tuple[tuple[Variables, list[np.ndarray]], ...] = ()

    def loss(
        self, stage: str, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]:
        keeps_own = stage == PRETRAIN or self.objective.head
        rows, changed = self.forward(variables, batch, stage, step)
        objective = self.objective if keeps_own else OBJECTIVES["l1"]
        return {"loss": self.age_loss(objective, variables, rows)}, changed

    def batch(self, stage: str, step: int) -> Batch:
        return self.shuffled(stage, step)

    def finish(self, variables: Variables, framing: Framing) -> Model:
        readouts, features = self._readouts(variables)
        name = min(readouts, key=lambda name: readouts[name][1])
        readout, ages = readouts[name][0], self.data.ages[self.data.validation]
        details = {
            "readout": name,
            "validation": {f"mae_{name}": error for name, (_, error) in readouts.items()},
            "training_median_age": float(np.median(self.data.ages[self.data.train])),
        }
        intervals = calibrate_intervals(np.asarray(readout(features)), ages)
        encoder = part(variables, "encoder")
        return Model(self.architecture, encoder, framing, details, readout, intervals)

    def begin_finetuning(self, variables: Variables) -> Variables:
        if self.objective.head:
            return variables
        head = self._trained_head(variables, self._age_features(variables)[0])
        return with_part(variables, "age_head", head)

    def _age_features(self, variables: Variables) -> list[np.ndarray]:
        """Of the fitting rows and of the validation rows. Either stage's are asked for again."""
        for known, features in self._encoded:
            if known is variables:
                return features
        rows = np.concatenate([self.data.train[self.fitting], self.data.validation])
        features = np.split(self.features(variables, rows)["age"], [len(self.fitting)])
        self._encoded = (*self._encoded[-1:], (variables, features))
        return features

    def _trained_head(self, variables: Variables, features: np.ndarray) -> Variables:
        """The age head, fitted by least squares while training has left it at zero."""
        head = part(variables, "age_head")
        if self.objective.head or head["params"]["dense"]["kernel"].any():
            return head
        ages = self.data.ages[self.data.train[self.fitting]]
        return least_squares_head(features, ages, self.label_values)

    def validate(self, variables: Variables) -> dict[str, float]:
        errors = {f"mae_{name}": fit[1] for name, fit in self._readouts(variables)[0].items()}
        return errors | {"error": min(errors.values())}

    def _readouts(
        self, variables: Variables
    ) -> tuple[dict[str, tuple[Readout, float]], np.ndarray]:
        """Each allowed readout with its validation error, and the validation features."""
        data, rows = self.data, self.data.train[self.fitting]
        fitting, validation = self._age_features(variables)
        head = self._trained_head(variables, fitting)
        candidates = {
            "head": [head_readout(head, self.objective.head or "linear", self.label_values)],
            "prototypes": prototype_readouts(fitting, data.ages[rows], data.people[rows]),
        }
        readouts = {
            name: best_readout(options, validation, data.ages[data.validation])
            for name, options in candidates.items()
            if options and self.config.readout in (name, "auto")
        }
        if not readouts:
            raise InputError("too few people for prototypes that hide each one: use --readout head")
        return readouts, validation
