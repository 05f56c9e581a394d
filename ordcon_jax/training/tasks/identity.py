"""Age-invariant recognition: two heads and gradient reversal, then a classifier (section III-C)."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from sklearn.metrics import label_ranking_average_precision_score

from age_datasets import Framing, InputError
from age_datasets.matching.thresholds import Impostors
from age_datasets.metrics.recognition import rank_accuracy, standings, unit_rows
from ordcon_jax import losses
from ordcon_jax.inference.model import Model
from ordcon_jax.losses.geometry import unit
from ordcon_jax.models.encoder import Head, Variables
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine.batches import people_batch
from ordcon_jax.training.engine.steps import AXIS, Batch, Metrics
from ordcon_jax.training.examples import AgedViews, TrainingData, rows_by_label
from ordcon_jax.training.tasks.base import FINETUNE, PRETRAIN, STREAMS, Task
from ordcon_jax.training.variables import part, with_part

_VIEW_STREAM, _OFFSET_STREAM = 3, 4  # after the stages' own
_MOST_VALIDATION_IMAGES = 3000  # all their pairs are held at once


class IdentityTask(Task):
    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        names, self.identities = np.unique(data.people[data.train], return_inverse=True)
        self.members = rows_by_label(self.identities)
        self.heads["identity_head"] = Head(len(names))
        by_person = data.validation[np.argsort(data.people[data.validation], kind="stable")]
        self.judged = by_person[:_MOST_VALIDATION_IMAGES]
        counts = np.unique(data.people[self.judged], return_counts=True)[1]
        if min(len(names), len(counts)) < 2 or counts.max() < 2:
            raise InputError(
                "the identity task needs two training people and two validation people, one of "
                "them with two photos: add people, or raise --validation-fraction"
            )

    def keeping(self, kept: np.ndarray) -> "IdentityTask":
        """The task on some of its training rows. It keeps its age groups and its classifier's
        size, so that the views still fit and the compiled steps mostly serve again."""
        data = self.data
        views = data.views and dataclasses.replace(data.views, rows=data.views.rows[kept])
        task = IdentityTask(
            self.config, dataclasses.replace(data, train=data.train[kept], views=views)
        )
        task.labels, task.label_values, task.heads = (
            self.labels[kept],
            self.label_values,
            self.heads,
        )
        return task

    def loss(
        self, stage: str, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]:
        config = self.config
        reversal = None
        if stage == PRETRAIN and config.reversal_start is not None:
            reversal = losses.reversal_schedule(
                step / self.lengths[stage].steps,
                start=config.reversal_start,
                gamma=config.reversal_gamma,
            )
        rows, changed = self.forward(variables, batch, stage, step, reversal)
        scope: dict[str, Any] = {"where": rows["real"], "axis_name": AXIS}
        if stage == FINETUNE:
            head = part(variables, "identity_head")
            logits: Any = self.heads["identity_head"].apply(head, unit(rows["identity"]))
            return {"loss": losses.cross_entropy_loss(logits, rows["people"], **scope)}, changed
        age = self.age_loss(self.objective, variables, rows)
        identity = losses.multi_positive_loss(
            rows["identity"], rows["people"], temperature=config.identity_temperature, **scope
        )
        total = identity + config.age_weight * age
        return {"loss": total, "age_loss": age, "identity_loss": identity}, changed

    def batch(self, stage: str, step: int) -> Batch:
        if stage == FINETUNE:
            batch = self.shuffled(stage, step)
        else:
            stream, size = (self.config.seed, STREAMS[stage]), self.lengths[stage].batch_size
            chosen = people_batch(self.members, size, self.config.photos_per_person, stream, step)
            batch = self.batch_of(chosen)
            if self.data.views:
                batch = self._with_views(batch, self.data.views, step)
            if self.config.frozen and self.config.person_jitter:
                batch["inputs"] += self._person_offsets(chosen, step)[batch["place"], None]
        return batch | {"people": self.identities[batch["chosen"]].astype(np.int32)}

    def _person_offsets(self, chosen: np.ndarray, step: int) -> np.ndarray:
        """One random offset per person, which makes them somebody new. Without it an adapter
        learns to keep only the few directions in which its training people differ."""
        people, owners = np.unique(self.identities[chosen], return_inverse=True)
        rng = np.random.default_rng((self.config.seed, _OFFSET_STREAM, step))
        offsets = rng.standard_normal((len(people), self.architecture.input_size), np.float32)
        return self.config.person_jitter * self._spread * offsets[owners]

    @functools.cached_property
    def _spread(self) -> float:
        return float(np.sqrt(self.data.inputs[self.data.train[self.fitting]].var(0).mean()))

    def _with_views(self, batch: Batch, views: AgedViews, step: int) -> Batch:
        """Extend each face's axis of views by its other age groups, or by a random one of them."""
        count = len(self.label_values)
        groups = (batch["labels"] + np.arange(1, count, dtype=np.int32)) % count
        rows = views.rows[batch["chosen"][..., None], groups]
        if self.config.view_groups == "one" and count > 1:
            rng = np.random.default_rng((self.config.seed, _VIEW_STREAM, step))
            draws = rng.random((self.lengths[PRETRAIN].batch_size, count - 1))[batch["place"]]
            picked = (draws + (rows >= 0)).argmax(-1, keepdims=True)
            groups, rows = (np.take_along_axis(column, picked, -1) for column in (groups, rows))
        real = batch["real"][..., None]
        added = {
            "inputs": np.asarray(views.inputs[np.maximum(rows, 0)]),
            "ages": self.label_values[groups].astype(np.float32),
            "labels": groups,
            "real": real & (rows >= 0),
        }
        batch = batch | {"real": real}
        axis = real.ndim - 1
        return batch | {name: np.concatenate([batch[name], added[name]], axis) for name in added}

    def begin_finetuning(self, variables: Variables) -> Variables:
        """The classifier starts from each person's mean direction, so it fits at once."""
        features = self.features(variables, self.data.train[self.fitting])["identity"]
        sums = np.zeros((self.heads["identity_head"].outputs, features.shape[1]), np.float32)
        np.add.at(sums, self.identities[self.fitting], unit_rows(features))
        head = part(variables, "identity_head")
        kernel = unit_rows(sums).T / self.config.identity_temperature
        head["params"] = {"dense": head["params"]["dense"] | {"kernel": kernel}}
        return with_part(variables, "identity_head", head)

    def validate(self, variables: Variables) -> dict[str, float]:
        """Mean average precision chooses, because rank-1 among a few people is nearly always 1."""
        scores, mates, rivals = self._validation_pairs(variables)
        matched = mates.any(-1)
        without_self = np.where(mates | rivals, scores, -2)
        precision = label_ranking_average_precision_score(mates[matched], without_self[matched])
        rank1 = rank_accuracy(standings(scores, mates, rivals)) or 0.0
        return {"map": float(precision), "rank1": rank1, "error": float(1 - precision)}

    def finish(self, variables: Variables, framing: Framing) -> Model:
        """The model still lacks its threshold, which may take more training to set."""
        metrics = self.validate(variables)
        details = {"validation": {name: metrics[name] for name in ("map", "rank1")}}
        encoder = part(variables, "encoder")
        return Model(self.architecture, encoder, framing, details)

    def impostors(self, variables: Variables, rows: np.ndarray) -> Impostors:
        """Every pair of different people among these rows, numbered alike for any rows."""
        features = unit_rows(self.features(variables, rows)["identity"])
        scores = np.where(np.tri(len(rows), k=-1, dtype=bool), features @ features.T, np.nan)
        people = np.unique(self.data.people, return_inverse=True)[1].astype(np.int32)[rows]
        return Impostors.among(scores, people, people)

    def _validation_pairs(self, variables: Variables) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features = unit_rows(self.features(variables, self.judged)["identity"])
        people = self.data.people[self.judged]
        same = people[:, None] == people[None, :]
        return features @ features.T, same & ~np.eye(len(same), dtype=bool), ~same
