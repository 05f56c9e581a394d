"""What the age and identity tasks share: the variables, the forward pass and the age loss."""

import abc
import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from age_datasets import Framing, InputError
from age_datasets.progress import say
from ordcon_jax.inference.encoding import encode
from ordcon_jax.inference.model import Model
from ordcon_jax.losses import index_labels
from ordcon_jax.models.encoder import Architecture, Encoder, Head, Variables
from ordcon_jax.models.pretrained import imagenet_variables
from ordcon_jax.training.augmentation import augment
from ordcon_jax.training.config import MOST_STEPS, Config
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.batches import local_slots, shuffled_batch
from ordcon_jax.training.engine.loop import Stage
from ordcon_jax.training.engine.steps import AXIS, Batch, Metrics, embed_in_chunks
from ordcon_jax.training.examples import TrainingData
from ordcon_jax.training.objectives import OBJECTIVES, AgeBatch, Objective
from ordcon_jax.training.optimizers import finetuning_optimizer, pretraining_optimizer
from ordcon_jax.training.tasks.readouts import standardisation
from ordcon_jax.training.variables import inherit, part, random_variables, with_part

PRETRAIN, FINETUNE = "pretrain", "finetune"

STREAMS = {PRETRAIN: 1, FINETUNE: 2}
_MOST_FITTING_ROWS = 20_000


class Length(NamedTuple):
    steps: int
    batch_size: int


class Task(abc.ABC):
    """A config and its data, as stages for the loop and, afterwards, as a model."""

    def __init__(self, config: Config, data: TrainingData) -> None:
        config.check()
        self.config, self.data = config, data
        self.objective = OBJECTIVES[config.objective]
        self.labels, self.label_values = index_labels(
            data.ages[data.train], width=config.age_group_years
        )
        if len(self.label_values) < 2 and config.task == "age":
            raise InputError("the training images all have one age: add other ages")
        self.architecture = Architecture(
            config.backbone,
            input_size=data.inputs.shape[1] if config.frozen else config.image_size,
            age_width=config.feature_width,
            identity_width=config.feature_width if config.task == "identity" else 0,
            adapter_width=config.adapter_width if config.frozen else 0,
        )
        automatic = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        dtype = automatic if config.precision == "auto" else config.precision
        self.encoder = Encoder(self.architecture, AXIS, jnp.dtype(dtype))
        classes = len(self.label_values)
        outputs = {"expectation": classes, "ranks": classes - 1}
        self.heads = {"age_head": Head(outputs.get(self.objective.head or "", 1))}
        self.lengths = {stage: self._length(stage) for stage in (PRETRAIN, FINETUNE)}
        order = np.random.default_rng(config.seed).permutation(len(data.train))
        # Places in `data.train` to which readouts and heads are fitted.
        self.fitting = np.sort(order[:_MOST_FITTING_ROWS])

    @abc.abstractmethod
    def loss(
        self, stage: str, variables: Variables, batch: Batch, step: jax.Array
    ) -> tuple[Metrics, Variables]:
        """Must depend on the data only through its arguments: folds share the compiled step."""

    @abc.abstractmethod
    def batch(self, stage: str, step: int) -> Batch: ...

    @abc.abstractmethod
    def begin_finetuning(self, variables: Variables) -> Variables: ...

    @abc.abstractmethod
    def validate(self, variables: Variables) -> dict[str, float]: ...

    @abc.abstractmethod
    def finish(self, variables: Variables, framing: Framing) -> Model:
        """The model for these variables, with what the validation rows give it."""

    def stages(self) -> list[Stage]:
        config = self.config
        optimizers = {
            PRETRAIN: pretraining_optimizer(config, *self.lengths[PRETRAIN]),
            FINETUNE: finetuning_optimizer(config, self.lengths[FINETUNE].steps),
        }
        shapes = (self.architecture, *self.heads.values())
        # Inside a step, the seed is used only to augment images.
        compiled = dataclasses.replace(config, fold=0, seed=0 if config.frozen else config.seed)
        return [
            Stage(
                stage,
                length.steps,
                optimizers[stage],
                functools.partial(self.loss, stage),
                functools.partial(self.batch, stage),
                begin=self.begin_finetuning if stage == FINETUNE else None,
                validate=self.validate,
                validations=config.validations,
                program=(stage, length, shapes, compiled),
            )
            for stage, length in self.lengths.items()
        ]

    def initialise(self) -> Variables:
        config = self.config
        shapes = (self.architecture, len(self.label_values), tuple(self.heads.items()))
        variables = jax.device_get(random_variables(config.seed, *shapes))
        variables["constants"]["label_values"] = self.label_values.astype(np.float32)
        encoder = part(variables, "encoder")
        if config.init_from:
            encoder = inherit(encoder, self.architecture, config.init_from)
        elif config.weights == "imagenet":
            encoder = with_part(encoder, "trunk", imagenet_variables(config.backbone))
        elif config.frozen:
            embeddings = self.data.inputs[self.data.train[self.fitting]]
            constants = standardisation(embeddings, math.sqrt(embeddings.shape[1]))
            encoder["constants"]["trunk"]["standardise"] = constants
        return with_part(variables, "encoder", encoder)

    def _length(self, stage: str) -> Length:
        config, images = self.config, len(self.data.train)
        wanted = config.batch_size if stage == PRETRAIN else config.finetune_batch_size
        if wanted > images and hosts.is_leader():
            say(f"The {stage} batch is capped at the {images} training images, from {wanted}")
        size = min(wanted, images)
        steps, epochs = getattr(config, f"{stage}_steps"), getattr(config, f"{stage}_epochs")
        steps = math.ceil(epochs * images / size) if steps is None else steps
        limit = config.pretrain_step_limit if stage == PRETRAIN else None
        if (steps := min(steps, limit or steps)) > MOST_STEPS:
            raise InputError(f"--{stage}-epochs {epochs:g} is over {MOST_STEPS:,} steps: lower it")
        return Length(steps, size)

    def shuffled(self, stage: str, step: int) -> Batch:
        stream, size = (self.config.seed, STREAMS[stage]), self.lengths[stage].batch_size
        return self.batch_of(shuffled_batch(len(self.data.train), size, stream, step))

    def batch_of(self, chosen: np.ndarray) -> Batch:
        """This host's part of the batch at these places in `data.train`.

        Inputs, ages and labels have an axis of views after the rows, here of length one.
        """
        slots = local_slots(len(chosen), self.config.chunk_size)
        own = chosen[slots.place]
        rows = self.data.train[own][..., None]
        return {
            "inputs": np.asarray(self.data.inputs[rows]),
            "ages": self.data.ages[rows],
            "labels": self.labels[own][..., None],
            "chosen": own.astype(np.int32),
            "place": slots.place,
            "real": slots.real,
        }

    def forward(
        self,
        variables: Variables,
        batch: Batch,
        stage: str,
        step: jax.Array,
        reversal: jax.Array | None = None,
    ) -> tuple[dict[str, jax.Array], Variables]:
        """One row per augmented view: its "age" and "identity" features, and the batch's columns.

        Also returns the collections that changed.
        """
        config = self.config
        repeats = config.augmentations if stage == PRETRAIN else 1
        trains = not (stage == FINETUNE and config.freeze_trunk)
        key = jax.random.fold_in(jax.random.key(config.seed), STREAMS[stage])
        key = jax.random.fold_in(key, step)
        encoder = part(variables, "encoder")
        encoder = encoder if trains else jax.lax.stop_gradient(encoder)

        def embed(statistics: Variables, chunk: Batch) -> tuple[Variables, dict[str, jax.Array]]:
            rows = _one_row_per_view(chunk, repeats)
            inputs = rows.pop("inputs")
            if self.architecture.takes_images:
                # Keyed by place in the whole batch, so that the number of devices does not matter.
                keys = jax.vmap(jax.random.fold_in, (None, 0))(key, rows["view"])
                inputs = jax.vmap(lambda key, crop: augment(key, crop, config))(keys, inputs)
            real = rows["real"] if trains else None
            features, changed = self.encoder.apply(
                encoder | statistics, inputs, real, reversal, mutable=list(statistics)
            )
            return dict(changed), rows | features

        statistics = {kind: encoder[kind] for kind in encoder.keys() & {"batch_stats"}}
        statistics, rows = embed_in_chunks(embed, statistics, batch)
        return rows, {kind: {"encoder": values} for kind, values in statistics.items()}

    def age_loss(
        self, objective: Objective, variables: Variables, rows: dict[str, jax.Array]
    ) -> jax.Array:
        scores: Any = self.heads["age_head"].apply(part(variables, "age_head"), rows["age"])
        batch = AgeBatch(
            features=rows["age"],
            scores=scores,
            ages=rows["ages"],
            labels=rows["labels"],
            images=rows["place"],
            proxies=variables["params"]["proxies"],
            label_values=variables["constants"]["label_values"],
            config=self.config,
            temperature=self.config.temperature or objective.temperature,
            scope={"where": rows["real"], "axis_name": AXIS},
        )
        return objective.loss(batch)

    def features(self, variables: Variables, rows: np.ndarray) -> dict[str, np.ndarray]:
        encoder = part(variables, "encoder")
        return hosts.map_rows(
            lambda own: encode(self.architecture, encoder, self.data.inputs, own), rows
        )


def _one_row_per_view(chunk: Batch, repeats: int) -> dict[str, jax.Array]:
    images, sources = chunk["inputs"].shape[:2]
    views = sources * repeats
    rows = {
        name: jnp.repeat(column, views)
        if column.ndim == 1
        else jnp.repeat(column.reshape(images * sources, *column.shape[2:]), repeats, axis=0)
        for name, column in chunk.items()
    }
    return rows | {"view": rows["place"] * views + jnp.tile(jnp.arange(views), images)}
