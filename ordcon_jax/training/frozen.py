"""A wholly frozen trunk: its features are computed once, and a task learns an adapter on them."""

import dataclasses
from typing import Any

import jax
import numpy as np

from age_datasets.results import as_json
from age_datasets.storage.records import cached_array, checksum
from ordcon_jax.inference.encoding import encode
from ordcon_jax.inference.intake import Inputs, Intake
from ordcon_jax.inference.model import Model
from ordcon_jax.models.encoder import Encoder
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.fingerprints import code_fingerprints, weights_fingerprint
from ordcon_jax.training.presets import Recipe
from ordcon_jax.training.tasks.base import MOST_FITTING_ROWS, architecture_of
from ordcon_jax.training.tasks.learner import part, with_part
from ordcon_jax.training.tasks.origins import details_of, inherited_intake, lineage_after
from ordcon_jax.trunks.adapter import EMBEDDINGS
from ordcon_jax.trunks.base import Variables


class FrozenTrunk:
    """The trunk stays out of the loop and its checkpoints. A parent gives the trunk alone."""

    def __init__(self, recipe: Recipe, examples: Examples, parent: Model | None) -> None:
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

    def for_adapter(self) -> tuple[Recipe, Examples, None]:
        """What the task gets in place of the recipe, the examples and the parent."""
        examples, views = self.examples, self.examples.views
        views = views and dataclasses.replace(views, inputs=self._features(views.inputs))
        vectors = dataclasses.replace(
            examples, inputs=self._of_examples(), views=views, columns=(), framing=None
        )
        config = self.recipe.config
        config = dataclasses.replace(
            config, network=dataclasses.replace(config.network, weights="random")
        )
        return dataclasses.replace(self.recipe, config=config, trunk=EMBEDDINGS), vectors, None

    def under(self, adapted: Model) -> Model:
        """The task's model, with the trunk before its adapter."""
        plan, before = self.encoder.architecture, adapted.details
        variables = with_part(adapted.variables, "adapter", part(adapted.variables, "trunk"))
        without_trunk = {
            kind: {name: tree for name, tree in modules.items() if name != "trunk"}
            for kind, modules in variables.items()
        }
        inputs: Any = {n: getattr(plan, n) for n in ("input_shape", "takes_pixels", "mirror")}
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
        config, draw = self.recipe.config, jax.jit(self.encoder.random_variables, static_argnums=1)
        random = jax.device_get(draw(jax.random.key(config.splitting.seed), self.intake.dtype))
        inputs = Inputs(self.examples.inputs, self.intake)
        start = self.recipe.trunk.start
        return start(part(random, "trunk"), config.network.weights, lambda: inputs[rows])

    def _of_examples(self) -> np.ndarray:
        """Kept in the store, so that folds and settings share them."""
        examples, plan = self.examples, self.encoder.architecture
        if not examples.kept_in or jax.process_count() > 1:
            return self._features(examples.inputs)
        network = plan.backbone, plan.input_shape, plan.mirror, code_fingerprints(self.recipe)
        decisive = network, weights_fingerprint(self.variables)
        path = examples.kept_in / f"features-{checksum(as_json(decisive))}.npy"
        return cached_array(path, lambda: self._features(examples.inputs))

    def _features(self, array: Any) -> np.ndarray:
        variables, inputs = with_part({}, "trunk", self.variables), Inputs(array, self.intake)
        return hosts.map_rows(
            lambda rows: encode(self.encoder, variables, inputs, rows, "pooled"),
            np.arange(len(array)),
        )
