"""What the tasks share: the labels' groups, the two stages, their batches and where they start."""

import abc
import functools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from age_datasets import InputError
from age_datasets.progress import log
from ordcon_jax.inference.encoding import encode
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.inference.intake import Inputs, Intake
from ordcon_jax.models.encoder import Encoder, Features
from ordcon_jax.models.heads import LINEAR
from ordcon_jax.settings import MOST_STEPS
from ordcon_jax.training.engine import hosts, sharing
from ordcon_jax.training.engine.batches import local_slots, per_device, shuffled_batch
from ordcon_jax.training.engine.hosts import cpu_has_bfloat16
from ordcon_jax.training.engine.loop import Stage, Validation
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.engine.steps import AXIS, Batch, Loss, Program
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.glances import Plane
from ordcon_jax.training.grouping import group_labels
from ordcon_jax.training.optimizers import FinetuningOptimizer, PretrainingOptimizer, frozen_depth
from ordcon_jax.training.presets import Recipe
from ordcon_jax.training.tasks.learner import FIXED, Learner, Pass, part, with_part
from ordcon_jax.training.tasks.origins import (
    details_of,
    inherited_encoder,
    inherited_intake,
    lineage_after,
)
from ordcon_jax.trunks.base import Architecture, Variables

PRETRAIN, FINETUNE = "pretrain", "finetune"

EXTRA_STREAM = 5

MOST_FITTING_ROWS = 20_000
_MOST_GLANCED_IMAGES, _MOST_GLANCED_VECTORS = 48, 400


class Length(NamedTuple):
    """`extra` of the batch's rows come from the extra data."""

    steps: int
    batch_size: int
    extra: int


class Task(abc.ABC):
    """A recipe and its examples, as stages for the loop and, afterwards, as a model.

    Attributes:
        rows: The training rows, and after them any extra ones.
        fitting: Places in `examples.train` to which scalings, readouts and heads are fitted.
        targets: The labels of `rows` on their learned scale.
        labels: Their groups, whose values are `label_values`.
        chunks: Into how many each stage cuts a device's rows.
    """

    has_identity: ClassVar[bool] = False

    def __init__(self, recipe: Recipe, examples: Examples, parent: FlaxModel | None = None) -> None:
        """`parent` is the model of `init_from`."""
        self.recipe, self.examples, self.parent = recipe, examples, parent
        self.config, self.seed = recipe.config, recipe.config.splitting.seed
        order = np.random.default_rng(self.seed).permutation(len(examples.train))
        self.fitting = np.sort(order[:MOST_FITTING_ROWS])

        self.rows = np.concatenate([examples.train, examples.extra])
        own, labels = examples.labels[examples.train], examples.labels[self.rows]
        self.check_labels(own)
        self.scale = recipe.label.scale_for(own)
        self.targets = self.scale.learned(labels)
        self.labels = group_labels(recipe.label, labels, self.targets, self.config.loss)
        self.label_values = np.bincount(self.labels, self.targets) / np.bincount(self.labels)

        rows = examples.train[self.fitting]
        intake = Intake.fit(recipe.trunk, examples.inputs, rows, examples.columns)
        self.architecture = architecture_of(recipe, intake, self.has_identity)
        intake = inherited_intake(parent, self.architecture, intake) if parent else intake
        self.inputs = Inputs(examples.inputs, intake)
        self.head = recipe.objective.head_under(self.config.loss) or LINEAR
        self.heads: dict[str, nn.Module] = {"head": self.head.module(len(self.label_values))}
        self.lengths = {stage: self._length(stage) for stage in (PRETRAIN, FINETUNE)}
        self.chunks = {stage: self.stated_chunks(stage) for stage in self.lengths}

    @abc.abstractmethod
    def check_labels(self, labels: np.ndarray) -> None:
        """Raise `InputError` unless the task can learn from these training labels."""

    @abc.abstractmethod
    def loss(self, stage: str) -> Loss:
        """A value that holds no data, so that folds share the compiled step."""

    @abc.abstractmethod
    def batch(self, stage: str, step: int) -> Batch: ...

    @abc.abstractmethod
    def begin_finetuning(self, variables: Variables) -> Variables: ...

    @abc.abstractmethod
    def validate(self, variables: Variables) -> Validation: ...

    @staticmethod
    @abc.abstractmethod
    def error(metrics: dict[str, float]) -> float:
        """The one figure of a validation by which models are chosen. The lowest is best."""

    @abc.abstractmethod
    def finish(self, variables: Variables, run: Run | None) -> FlaxModel:
        """The model for these variables, with what the validation rows give it."""

    @property
    @abc.abstractmethod
    def encoded_rows(self) -> int:
        """About how many rows go through the encoder outside the steps."""

    def reruns(self) -> Iterator["Task"]:
        """Any more training that `finish` does."""
        return iter(())

    def settle(self, variables: Variables) -> Variables:
        """With whatever training took from each batch taken from the training rows instead."""
        return variables

    def check_promises(self) -> None:  # noqa: B027 (most tasks make none)
        """Refuse, before training, what the finished model could not keep."""

    def mixes_extra(self, stage: str) -> bool:
        return bool(len(self.examples.extra))

    @property
    def learner(self) -> Learner:
        dtype = jax.numpy.dtype(precision_of(self.recipe))
        encoder = Encoder(self.recipe.trunk, self.architecture, AXIS, dtype)
        return Learner(
            encoder,
            tuple(self.heads.items()),
            self.config.loss,
            self.config.augmentation,
            self.examples.framing,
            frozen_depth(self.config.pretraining),
        )

    def pass_of(self, stage: str) -> Pass:
        size = self.lengths[stage].batch_size
        if stage == PRETRAIN:
            return Pass(1, size, self.config.pretraining.augmentations, trains=True)
        return Pass(2, size, 1, trains=not self.config.finetuning.freeze_trunk)

    @property
    def gains_from_chunks(self) -> bool:
        """On vectors, our trunks need less memory than the loss does."""
        return len(self.architecture.input_shape) > 1 or self.recipe.trunk.takes == "anything"

    @property
    def depends_on_chunks(self) -> bool:
        """BatchNorm's statistics do, and so do the keys that a user's layers get."""
        has_state = bool(part(self.shapes, "encoder").keys() - {*FIXED})
        return has_state or self.recipe.trunk.takes == "anything"

    def stated_chunks(self, stage: str) -> int:
        size = self.config.network.chunk_size
        return (
            -(-per_device(self.lengths[stage].batch_size) // size) if isinstance(size, int) else 1
        )

    def chunk_size(self, stage: str) -> int:
        return -(-per_device(self.lengths[stage].batch_size) // self.chunks[stage])

    def stages(self) -> list[Stage]:
        return [self.stage(name) for name in self.lengths]

    def stage(self, name: str) -> Stage:
        config, (steps, size, _) = self.config, self.lengths[name]
        shared = config.pretraining, self.recipe.trunk, steps
        optimizer: Any = FinetuningOptimizer(*shared, config.finetuning.finetune_rate)
        averaging, is_exact = 0.0, config.network.precision == "float32"
        if name == PRETRAIN:
            optimizer, averaging = PretrainingOptimizer(*shared, size), config.pretraining.averaging
        return Stage(
            name,
            steps,
            Program(self.loss(name), optimizer, averaging, is_exact, optimizer.schedule),
            functools.partial(self.batch, name),
            size,
            begin=self.begin_finetuning if name == FINETUNE else None,
            settle=self.settle,
            validate=self.validate,
            validations=config.selection.validations,
            patience=config.selection.patience,
            glance=self.glance if name == PRETRAIN else None,
        )

    @property
    def validations(self) -> int:
        return sum(len(stage.validated_after) for stage in self.stages())

    @functools.cached_property
    def shapes(self) -> Variables:
        """Those of `initialise`, without fetching any weights."""
        return jax.eval_shape(self._drawn)

    def _drawn(self) -> Variables:
        proxies = len(self.label_values) * self.recipe.objective.proxies
        variables = self.learner.random_variables(self.seed, self.inputs.intake.dtype, proxies)
        variables.setdefault("constants", {})["label_values"] = np.float32(self.label_values)
        return variables

    def initialise(self) -> Variables:
        variables = jax.device_get(self._drawn())
        encoder = part(variables, "encoder")
        if self.parent:  # proxies and heads depend on the labels and people, so they start afresh
            encoder = inherited_encoder(self.parent, encoder)
        else:
            trunk = self.recipe.trunk.start(
                part(encoder, "trunk"),
                self.config.network.weights,
                lambda: self.inputs[self.examples.train[self.fitting]],
            )
            encoder = with_part(encoder, "trunk", trunk)
        return with_part(variables, "encoder", encoder)

    def shuffled(self, stage: str, step: int) -> Batch:
        (_, size, extra), examples = self.lengths[stage], self.examples
        stream, own = (self.seed, self.pass_of(stage).stream), len(examples.train)
        chosen = shuffled_batch(own, size - extra, stream, step)
        if extra:
            others = shuffled_batch(len(examples.extra), extra, (*stream, EXTRA_STREAM), step)
            chosen = np.concatenate([chosen, own + others])
        return self.batch_of(stage, chosen)

    def batch_of(self, stage: str, chosen: np.ndarray) -> Batch:
        """This host's part of the batch at these places in `rows`.

        Inputs, targets and labels have an axis of views after the rows, here of length one.
        """
        slots = local_slots(len(chosen), self.chunks[stage])
        own = chosen[slots.place]
        return {
            "inputs": self.inputs[self.rows[own][..., None]],
            "targets": self.targets[own][..., None].astype(np.float32),
            "labels": self.labels[own][..., None],
            "chosen": own.astype(np.int32),
            "place": slots.place,
            "real": slots.real,
            "seed": np.full_like(slots.place, self.seed),
        }

    def features(self, variables: Variables, rows: np.ndarray) -> Features:
        encoder, own = Encoder(self.recipe.trunk, self.architecture), part(variables, "encoder")
        return sharing.encode(encoder, own, self.inputs, rows)

    @property
    def glanced(self) -> np.ndarray:
        """A few validation rows, spread evenly over their labels' order."""
        rows = self.examples.validation
        rows = rows[np.argsort(self.examples.labels[rows], kind="stable")]
        most = _MOST_GLANCED_IMAGES if self.architecture.takes_pixels else _MOST_GLANCED_VECTORS
        return evenly(rows, most)

    def glance(self, variables: Variables) -> dict[str, np.ndarray]:
        """Those rows' ordered features in a plane."""
        encoder, own = Encoder(self.recipe.trunk, self.architecture), part(variables, "encoder")
        plane = Plane(features := encode(encoder, own, self.inputs, self.glanced)["ordered"])
        return {"points": plane(features), "shares": plane.shares}

    def model_fields(
        self, variables: Variables, validation: Validation, readout: str | None = None
    ) -> dict[str, Any]:
        """What every kind of `FlaxModel` takes."""
        parent, examples = self.parent, self.examples
        return {
            "trunk": self.recipe.trunk,
            "architecture": self.architecture,
            "variables": part(variables, "encoder"),
            "intake": self.inputs.intake,
            "label": self.recipe.label,
            "framing": examples.framing,
            "details": details_of(self.recipe, examples, parent, validation.metrics, readout),
            "lineage": lineage_after(parent),
        }

    def _length(self, stage: str) -> Length:
        rows = len(self.examples.train)
        wanted, steps, epochs, limit = self.config.lengths[stage]
        share = self.config.extra.extra_share if self.mixes_extra(stage) else 0
        size = min(wanted, round(rows / (1 - share)))
        if share and size < 2:
            raise InputError("`extra_data` needs a batch of two or more: raise `batch_size`")
        extra = min(max(round(share * size), size - rows, bool(share)), size - 1)
        if extra > len(self.examples.extra):
            raise InputError(
                f"a batch needs {extra} rows of `extra_data`, which has "
                f"{len(self.examples.extra)}: lower `extra_share`"
            )
        steps = math.ceil((epochs or 0) * rows / (size - extra)) if steps is None else steps
        if (steps := min(steps, limit or steps)) > MOST_STEPS:
            raise InputError(f"`{stage}_epochs={epochs:g}` is over {MOST_STEPS:,} steps: lower it")
        if wanted > size and steps and hosts.is_leader():
            log.info(f"The {stage} batch is capped at the {rows} training rows, from {wanted}")
        return Length(steps, size, extra)


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]


def precision_of(recipe: Recipe) -> str:
    if (stated := recipe.config.network.precision) != "auto":
        return stated
    is_cpu = jax.default_backend() == "cpu"
    is_quicker = not is_cpu or (recipe.trunk.gains_from_bfloat16 and cpu_has_bfloat16())
    return "bfloat16" if is_quicker else "float32"


def architecture_of(recipe: Recipe, intake: Intake, has_identity: bool) -> Architecture:
    network, takes_pixels = recipe.config.network, intake.dtype == "uint8"
    side = network.image_size if takes_pixels else None
    shape = (side, side, intake.shape[-1]) if side else intake.shape
    return Architecture(
        recipe.trunk.name,
        (*map(recipe.trunk.usable_side, shape[:2]), shape[2]) if takes_pixels else shape,
        takes_pixels,
        ordered_width=network.feature_width,
        identity_width=network.feature_width * has_identity,
        adapter_width=0 if takes_pixels else network.adapter_width,
        mirror=recipe.config.augmentation.mirror,
        patch_dropout=network.patch_dropout,
    )
