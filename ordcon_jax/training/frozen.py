"""A wholly frozen trunk: its features are computed once, and a task learns an adapter on them."""

import dataclasses
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from age_datasets import Faces
from age_datasets.results import as_json
from age_datasets.storage.records import checksum, keep_array, kept_array
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.inference.intake import Inputs, Intake
from ordcon_jax.models.encoder import Encoder
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.sharing import encode, writes_for_its_folder
from ordcon_jax.training.examples import EndToEnd, Examples
from ordcon_jax.training.fingerprints import code_fingerprint, weights_fingerprint
from ordcon_jax.training.presets import Recipe
from ordcon_jax.training.tasks.base import MOST_FITTING_ROWS, architecture_of
from ordcon_jax.training.tasks.learner import part, with_part
from ordcon_jax.training.tasks.origins import details_of, inherited_intake, lineage_after
from ordcon_jax.trunks.adapter import EMBEDDINGS
from ordcon_jax.trunks.base import Variables

_drawn = jax.jit(Encoder.random_variables, static_argnums=(0, 2))


class FrozenTrunk:
    """The trunk stays out of the loop and its checkpoints. A parent gives the trunk alone."""

    def __init__(self, recipe: Recipe, examples: Examples, parent: FlaxModel | None) -> None:
        self.recipe, self.examples, self.parent = recipe, examples, parent
        rows = examples.train[:: -(-len(examples.train) // MOST_FITTING_ROWS)]
        self.intake = Intake.fit(recipe.trunk, examples.inputs, rows, examples.columns)
        plan = architecture_of(recipe, self.intake, has_identity=False)
        if parent:
            layers = ("ordered_width", "adapter_width", "frozen")
            plan = dataclasses.replace(plan, **{n: getattr(parent.architecture, n) for n in layers})
            self.intake = inherited_intake(parent, plan, self.intake)
        self.encoder = Encoder(recipe.trunk, plan)
        self.variables = part(parent.variables, "trunk") if parent else self._pretrained(rows)

    @classmethod
    def if_asked(cls, recipe: Recipe, examples: Examples, parent: FlaxModel | None) -> Self | None:
        is_frozen = recipe.config.pretraining.frozen_layers == "all" and not recipe.trunk.is_adapter
        return cls(recipe, examples, parent) if is_frozen else None

    def for_adapter(
        self, features: Callable[[Any, Path | None], np.ndarray] | None = None
    ) -> tuple[Recipe, Examples, None]:
        """What the task gets in place of the recipe, the examples and the parent.

        Args:
            features: Stands in for this trunk's own.
        """
        examples, views, features = self.examples, self.examples.views, features or self.features
        if views:
            views = dataclasses.replace(views, inputs=features(views.inputs, views.kept_in))
        whole = examples.inputs
        sources = zip_longest(
            whole.arrays if isinstance(whole, EndToEnd) else [whole], examples.kept_in
        )
        inputs = np.concatenate([features(*source) for source in sources])
        vectors = dataclasses.replace(
            examples, inputs=inputs, views=views, columns=(), framing=None
        )
        config = self.recipe.config
        config = dataclasses.replace(
            config, network=dataclasses.replace(config.network, weights="random")
        )
        return dataclasses.replace(self.recipe, config=config, trunk=EMBEDDINGS), vectors, None

    def under(self, adapted: FlaxModel) -> FlaxModel:
        """The task's model, with the trunk before its adapter."""
        plan, before = self.encoder.architecture, adapted.details
        variables = with_part(adapted.variables, "adapter", part(adapted.variables, "trunk"))
        without_trunk = {
            kind: {name: tree for name, tree in modules.items() if name != "trunk"}
            for kind, modules in variables.items()
        }
        names = "backbone", "input_shape", "takes_pixels", "mirror"
        inputs: Any = {name: getattr(plan, name) for name in names}
        origin = self.recipe, self.examples, self.parent
        return dataclasses.replace(
            adapted,
            trunk=self.recipe.trunk,
            architecture=dataclasses.replace(adapted.architecture, frozen=True, **inputs),
            variables=with_part(without_trunk, "trunk", self.variables),
            intake=self.intake,
            framing=self.examples.framing,
            details=details_of(*origin, before.validation, before.readout),
            lineage=lineage_after(self.parent),
        )

    def _pretrained(self, rows: np.ndarray) -> Variables:
        config, trunk, random = self.recipe.config, self.recipe.trunk, {}
        if config.network.weights == "random" or not trunk.loads_every_variable:
            key = jax.random.key(config.splitting.seed)
            random = part(jax.device_get(_drawn(self.encoder, key, self.intake.dtype)), "trunk")
        inputs = Inputs(self.examples.inputs, self.intake)
        return trunk.start(random, config.network.weights, lambda: inputs[rows])

    def features(self, array: Any, kept_in: Path | None = None) -> np.ndarray:
        return trunk_features(self.encoder, self.variables, Inputs(array, self.intake), kept_in)


def pooled_features(model: FlaxModel, faces: Faces) -> np.ndarray:
    """What a model's frozen trunk gives for a whole set."""
    kept_in = faces.framed(model.framing).folder if model.framing else None
    trunk = part(model.variables, "trunk")
    return trunk_features(model.encoder, trunk, model.read_set(faces), kept_in)


def trunk_features(
    encoder: Encoder, trunk: Variables, inputs: Inputs, kept_in: Path | None
) -> np.ndarray:
    """Of all rows. Kept in the store, so that folds, settings and scoring share them."""
    plan, variables = encoder.architecture, with_part({}, "trunk", trunk)

    def compute() -> np.ndarray:
        return encode(encoder, variables, inputs, np.arange(len(inputs)), "pooled")

    if not kept_in:
        return compute()
    network = plan.backbone, plan.input_shape, plan.mirror, code_fingerprint(encoder.kind)
    path = kept_in / f"features-{checksum(as_json([network, weights_fingerprint(trunk)]))}.npy"
    features = kept_array(path)
    if not hosts.from_all(features is not None).all() or features is None:
        features = compute()
        if writes_for_its_folder(kept_in):
            keep_array(path, features)
    return features
