"""The network in training. It holds no data, so equal ones share a compiled step."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from age_datasets import Framing
from ordcon_jax.losses import random_proxies
from ordcon_jax.models.encoder import Encoder
from ordcon_jax.training.augmentation import augment
from ordcon_jax.training.config import Augmentation, Loss
from ordcon_jax.training.engine.steps import AXIS, Batch, embed_in_chunks
from ordcon_jax.training.objectives.base import Objective, Outputs
from ordcon_jax.trunks.base import Training, Variables

FIXED = ("params", "constants")


def part(variables: Variables, name: str) -> Variables:
    """One module's variables, in every collection that it has."""
    return {kind: modules[name] for kind, modules in variables.items() if name in modules}


def with_part(variables: Variables, name: str, values: Variables) -> Variables:
    return variables | {kind: variables.get(kind, {}) | {name: values[kind]} for kind in values}


class Pass(NamedTuple):
    """How one stage runs the encoder.

    Attributes:
        stream: Keeps the stages' random numbers apart.
        repeats: Augmented views of each input.
        trains: Whether the encoder learns.
    """

    stream: int
    batch_size: int
    repeats: int
    trains: bool


@dataclasses.dataclass(frozen=True)
class Learner:
    """An encoder, and the heads on its features by name.

    Attributes:
        framing: That of the inputs, if they are faces.
        frozen_layers: How many of the trunk's first layers need no gradient.
    """

    encoder: Encoder
    heads: tuple[tuple[str, nn.Module], ...]
    settings: Loss
    augmentation: Augmentation
    framing: Framing | None
    frozen_layers: int

    @functools.partial(jax.jit, static_argnums=(0, 2, 3))
    def random_variables(self, seed: int, dtype: str, proxies: int) -> Variables:
        encoder_key, head_key = jax.random.split(jax.random.key(seed))
        width = self.encoder.architecture.ordered_width
        variables = with_part({}, "encoder", self.encoder.random_variables(encoder_key, dtype))
        if proxies:
            variables["params"]["proxies"] = random_proxies(head_key, proxies, width)
        for name, head in self.heads:
            variables = with_part(variables, name, dict(head.init(head_key, jnp.zeros((1, width)))))
        return variables

    def forward(
        self,
        variables: Variables,
        batch: Batch,
        step: jax.Array,
        how: Pass,
        reversal: jax.Array | None = None,
    ) -> tuple[Batch, Variables]:
        """Features and the batch's columns, a row per view, and the collections that changed."""
        plan, encoder = self.encoder.architecture, part(variables, "encoder")
        encoder = (
            self._without_frozen_gradients(encoder)
            if how.trains
            else jax.lax.stop_gradient(encoder)
        )

        def embed(state: Variables, chunk: Batch) -> tuple[Variables, Batch]:
            views = _one_row_per_view(chunk, how.repeats)
            inputs, key = views.pop("inputs"), jax.random.key(views.pop("seed")[0])
            key = jax.random.fold_in(jax.random.fold_in(key, how.stream), step)
            # Keyed by place in the whole batch, so that the number of devices does not matter.
            keys = jax.vmap(jax.random.fold_in, (None, 0))(key, views["view"])
            if plan.takes_pixels:
                one = functools.partial(
                    augment, size=plan.input_shape, how=self.augmentation, framing=self.framing
                )
                inputs = jax.vmap(one)(keys, inputs)
            keys = jax.vmap(jax.random.fold_in, (0, None))(keys, 2)  # past augmentation's two
            features, changed = self.encoder.apply(
                encoder | state,
                inputs,
                Training(views["real"], keys) if how.trains else None,
                reversal,
                mutable=list(state),
                # Flax derives any other stream from that of the parameters.
                rngs=dict(zip(("params", "dropout"), jax.random.split(keys[0]), strict=True)),
            )
            return dict(changed), views | features

        state = {kind: values for kind, values in encoder.items() if kind not in FIXED}
        state, views = embed_in_chunks(embed, state, batch)
        return views, {kind: {"encoder": values} for kind, values in state.items()}

    def _without_frozen_gradients(self, encoder: Variables) -> Variables:
        """So that the backward pass ends at the first layer that learns."""
        if not (self.frozen_layers and (layers := encoder["params"].get("trunk"))):
            return encoder
        frozen = {
            name: jax.lax.stop_gradient(layer)
            for name, layer in layers.items()
            if self.encoder.kind.depth(name) < self.frozen_layers
        }
        return with_part(encoder, "trunk", {"params": layers | frozen})

    def scores(self, name: str, variables: Variables, features: jax.Array) -> Any:
        return dict(self.heads)[name].apply(part(variables, name), features)

    def ordered_loss(
        self, objective: Objective, variables: Variables, views: Batch, how: Pass
    ) -> jax.Array:
        features = views["ordered"]
        outputs = Outputs(
            features=features,
            scores=self.scores("head", variables, features) if objective.head else None,
            targets=views["targets"],
            labels=views["labels"],
            sources=views["place"],
            proxies=variables["params"].get("proxies"),
            label_values=variables["constants"]["label_values"],
            temperature=self.settings.temperature or objective.temperature,
            settings=self.settings,
            scope={"where": views["real"], "axis_name": AXIS},
            size=how.batch_size * how.repeats,
        )
        return objective.loss(outputs)


def _one_row_per_view(chunk: Batch, repeats: int) -> Batch:
    inputs, sources = chunk["inputs"].shape[:2]
    views = sources * repeats
    columns = {
        name: jnp.repeat(column, views)
        if column.ndim == 1
        else jnp.repeat(column.reshape(inputs * sources, *column.shape[2:]), repeats, axis=0)
        for name, column in chunk.items()
    }
    return columns | {"view": columns["place"] * views + jnp.tile(jnp.arange(views), inputs)}
