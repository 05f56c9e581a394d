"""Age-invariant recognition: two heads and gradient reversal, then a classifier (section III-C)."""

import dataclasses
import functools
from collections.abc import Iterator

import jax
import numpy as np

from age_datasets import InputError
from age_datasets.matching.thresholds import Impostors, require_measurable
from age_datasets.metrics.recognition import rank_accuracy, standings, unit_rows
from ordcon_jax import losses
from ordcon_jax.inference.flax_models import FlaxIdentity, FlaxModel
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.losses.geometry import unit
from ordcon_jax.models.heads import ScoreLayer
from ordcon_jax.training.config import Identity
from ordcon_jax.training.engine.batches import people_batch
from ordcon_jax.training.engine.loop import Validation
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.engine.steps import AXIS, Batch, Loss, Metrics
from ordcon_jax.training.examples import AgedViews, Examples, rows_by_label
from ordcon_jax.training.objectives.base import Objective
from ordcon_jax.training.presets import Recipe
from ordcon_jax.training.tasks.base import EXTRA_STREAM, FINETUNE, PRETRAIN, Task
from ordcon_jax.training.tasks.calibration import Calibration
from ordcon_jax.training.tasks.collapse import collapse, effective_rank
from ordcon_jax.training.tasks.learner import Learner, Pass, part, with_part
from ordcon_jax.trunks.base import Variables

_VIEW_STREAM, _OFFSET_STREAM = 3, 4  # after the stages' own
_MOST_VALIDATION_IMAGES = 3000  # all their pairs are held at once
_MOST_PROBED_ROWS = 1000  # for the features' mean and rank


@dataclasses.dataclass(frozen=True)
class _ContrastiveLoss:
    learner: Learner
    objective: Objective
    how: Pass
    settings: Identity
    steps: int

    def __call__(
        self, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]:
        settings, reversal = self.settings, None
        if settings.reversal_start is not None:
            reversal = losses.reversal_schedule(
                step / self.steps, start=settings.reversal_start, gamma=settings.reversal_gamma
            )
        views, changed = self.learner.forward(variables, batch, step, self.how, reversal)
        age = self.learner.ordered_loss(self.objective, variables, views, self.how)
        features = views["identity"]
        identity = losses.multi_positive_loss(
            _centred(features, views["real"]) if settings.centre_features else features,
            views["people"],
            temperature=settings.identity_temperature,
            where=views["real"],
            axis_name=AXIS,
        )
        total = identity + settings.age_weight * age
        return {"loss": total, "age_loss": age, "identity_loss": identity}, changed


def _centred(features: jax.Array, real: jax.Array) -> jax.Array:
    """By the whole batch's mean: a chunk holds too few people to give it."""
    sums = (features * real[:, None]).sum(0, keepdims=True), real.sum()
    total, count = jax.lax.psum(sums, AXIS)
    return features - total / count


@dataclasses.dataclass(frozen=True)
class _ClassifierLoss:
    learner: Learner
    how: Pass

    def __call__(
        self, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]:
        views, changed = self.learner.forward(variables, batch, step, self.how)
        logits = self.learner.scores("identity_head", variables, unit(views["identity"]))
        loss = losses.cross_entropy_loss(
            logits, views["people"], where=views["real"], axis_name=AXIS
        )
        return {"loss": loss}, changed


class IdentityTask(Task):
    has_identity = True

    def __init__(self, recipe: Recipe, examples: Examples, parent: FlaxModel | None = None) -> None:
        super().__init__(recipe, examples, parent)
        people = examples.groups
        names, self.identities = np.unique(people[examples.train], return_inverse=True)
        self.members = rows_by_label(self.identities)
        others = np.unique(people[examples.extra], return_inverse=True)[1]
        self.extra_members = [len(examples.train) + rows for rows in rows_by_label(others)]
        self.identities = np.concatenate([self.identities, len(names) + others])
        self.people = len(names)
        self.probed = self.fitting[:: -(-len(self.fitting) // _MOST_PROBED_ROWS)]
        self.heads["identity_head"] = ScoreLayer(len(names))
        by_person = examples.validation[np.argsort(people[examples.validation], kind="stable")]
        self.judged = by_person[:_MOST_VALIDATION_IMAGES]
        counts = np.unique(people[self.judged], return_counts=True)[1]
        if min(len(names), len(counts)) < 2 or counts.max() < 2:
            raise InputError(
                "the identity task needs two training people and two validation people, one of "
                "them with two photos: add people, or raise `validation_fraction`"
            )

    def check_labels(self, labels: np.ndarray) -> None:
        """People of one age can still be told apart."""

    def check_promises(self) -> None:
        require_measurable(self.config.identity.false_accept_rate, Calibration(self).pairs)

    def mixes_extra(self, stage: str) -> bool:
        """The second stage's classifier knows the source's own people alone."""
        return stage == PRETRAIN and super().mixes_extra(stage)

    def keeping(self, kept: np.ndarray) -> "IdentityTask":
        """The task on some of its training rows. It keeps its age groups and its classifier's
        size, so that the views still fit and the compiled steps mostly serve again."""
        examples = self.examples
        views = examples.views and dataclasses.replace(
            examples.views, rows=examples.views.rows[kept]
        )
        fewer = dataclasses.replace(examples, train=examples.train[kept], views=views)
        task = IdentityTask(self.recipe, fewer, self.parent)
        kept = np.append(kept, np.ones(len(examples.extra), bool))
        task.labels, task.label_values = self.labels[kept], self.label_values
        task.heads, task.people, task.chunks = self.heads, self.people, self.chunks
        return task

    def reruns(self) -> Iterator[Task]:
        return (self.keeping(~held) for held in Calibration(self).folds)

    @property
    def encoded_rows(self) -> int:
        each = len(self.judged) + len(self.probed) * (1 + self.config.identity.centre_features)
        return (self.validations + 1) * each + len(self.fitting) * bool(
            self.lengths[FINETUNE].steps
        )

    def loss(self, stage: str) -> Loss:
        if stage == FINETUNE:
            return _ClassifierLoss(self.learner, self.pass_of(stage))
        settings, steps = self.config.identity, self.lengths[stage].steps
        return _ContrastiveLoss(
            self.learner, self.recipe.objective, self.pass_of(stage), settings, steps
        )

    def batch(self, stage: str, step: int) -> Batch:
        settings = self.config.identity
        if stage == FINETUNE:
            batch = self.shuffled(stage, step)
        else:
            (_, size, extra), each = self.lengths[stage], settings.photos_per_person
            stream = (self.seed, self.pass_of(stage).stream)
            chosen = people_batch(self.members, size - extra, each, stream, step)
            if extra:
                others = people_batch(
                    self.extra_members, extra, each, (*stream, EXTRA_STREAM), step
                )
                chosen = np.concatenate([chosen, others])
            batch = self.batch_of(stage, chosen)
            if self.examples.views:
                batch = self._with_views(batch, self.examples.views, step)
            if settings.person_jitter and not self.architecture.takes_pixels:
                batch["inputs"] += self._person_offsets(chosen, step)[batch["place"], None]
        return batch | {"people": self.identities[batch["chosen"]].astype(np.int32)}

    def _person_offsets(self, chosen: np.ndarray, step: int) -> np.ndarray:
        """One random offset per person, which makes them somebody new. Without it an adapter
        learns to keep only the few directions in which its training people differ."""
        people, owners = np.unique(self.identities[chosen], return_inverse=True)
        rng = np.random.default_rng((self.seed, _OFFSET_STREAM, step))
        offsets = rng.standard_normal((len(people), *self.architecture.input_shape), np.float32)
        return self.config.identity.person_jitter * self._spread * offsets[owners]

    @functools.cached_property
    def _spread(self) -> float:
        return float(np.sqrt(self.inputs[self.examples.train[self.fitting]].var(0).mean()))

    def _with_views(self, batch: Batch, views: AgedViews, step: int) -> Batch:
        """Extend each face's axis of views by its other age groups, or by a random one of them."""
        count = len(self.label_values)
        groups = (batch["labels"] + np.arange(1, count, dtype=np.int32)) % count
        rows = views.rows[batch["chosen"][..., None], groups]
        if self.config.aged.view_groups == "one" and count > 1:
            rng = np.random.default_rng((self.seed, _VIEW_STREAM, step))
            draws = rng.random((self.lengths[PRETRAIN].batch_size, count - 1))[batch["place"]]
            picked = (draws + (rows >= 0)).argmax(-1, keepdims=True)
            groups, rows = (np.take_along_axis(column, picked, -1) for column in (groups, rows))
        real = batch["real"][..., None]
        added = {
            "inputs": Inputs(views.inputs, self.inputs.intake)[np.maximum(rows, 0)],
            "targets": self.label_values[groups].astype(np.float32),
            "labels": groups,
            "real": real & (rows >= 0),
        }
        batch = batch | {"real": real}
        axis = real.ndim - 1
        return batch | {name: np.concatenate([batch[name], added[name]], axis) for name in added}

    def begin_finetuning(self, variables: Variables) -> Variables:
        """The classifier starts from each person's mean direction, so it fits at once."""
        features = self.features(variables, self.examples.train[self.fitting])["identity"]
        sums = np.zeros((self.people, features.shape[1]), np.float32)
        np.add.at(sums, self.identities[self.fitting], unit_rows(features))
        head = part(variables, "identity_head")
        kernel = unit_rows(sums).T / self.config.identity.identity_temperature
        head["params"] = {"dense": head["params"]["dense"] | {"kernel": kernel}}
        return with_part(variables, "identity_head", head)

    def settle(self, variables: Variables) -> Variables:
        """The mean goes into the layer's bias, so the model needs no step for it."""
        if not self.config.identity.centre_features:
            return variables
        encoder = part(variables, "encoder")
        layer = encoder["params"]["identity"]
        layer = layer | {"bias": layer["bias"] - self._probe(variables).mean(0)}
        return with_part(variables, "encoder", with_part(encoder, "identity", {"params": layer}))

    def _probe(self, variables: Variables) -> np.ndarray:
        return self.features(variables, self.examples.train[self.probed])["identity"]

    def validate(self, variables: Variables) -> Validation:
        """Mean average precision chooses, because rank-1 among a few people is nearly always 1."""
        from sklearn.metrics import label_ranking_average_precision_score  # slow to import

        features = unit_rows(self.features(variables, self.judged)["identity"])
        people = self.examples.groups[self.judged]
        scores, rivals = features @ features.T, people[:, None] != people[None, :]
        mates = ~rivals & ~np.eye(len(people), dtype=bool)
        matched, without_self = mates.any(-1), np.where(mates | rivals, scores, -2)
        precision = float(
            label_ranking_average_precision_score(mates[matched], without_self[matched])
        )
        rank1 = rank_accuracy(standings(scores, mates, rivals)) or 0.0
        rank = effective_rank(self._probe(variables))
        metrics = {"map": precision, "rank1": rank1, "effective_rank": rank}
        room = min(len(np.unique(self.identities[self.probed])), features.shape[1])
        return Validation(self.error(metrics), metrics, collapse(rank, room, self.config.identity))

    @staticmethod
    def error(metrics: dict[str, float]) -> float:
        return 1 - metrics["map"]

    def finish(self, variables: Variables, run: Run | None) -> FlaxIdentity:
        """The threshold may take more training to set."""
        fields = self.model_fields(variables, self.validate(variables))
        return FlaxIdentity(threshold=Calibration(self).threshold(variables, run), **fields)

    def impostors(self, variables: Variables, rows: np.ndarray) -> Impostors:
        """Every pair of different people among these rows, numbered alike for any rows."""
        features = unit_rows(self.features(variables, rows)["identity"])
        people = np.unique(self.examples.groups, return_inverse=True)[1].astype(np.int32)[rows]
        return Impostors.of(features, people)
