"""Any Flax Linen module as a trunk."""

import dataclasses
import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import errors

from age_datasets import InputError
from age_datasets.results import Json
from ordcon_jax.trunks import TRUNKS
from ordcon_jax.trunks.base import Architecture, Asked, Sample, Training, Trunk, Variables
from ordcon_jax.trunks.mlp import table_recipe

# The usual names of the switch, each with its value in training.
_SWITCHES = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


class _Wrapped(nn.Module):
    module: nn.Module

    def __call__(self, inputs: jax.Array, training: Training | None = None) -> jax.Array:
        names = _SWITCHES.keys() & inspect.signature(self.module.__call__).parameters
        switches = {name: _SWITCHES[name] == (training is not None) for name in names}
        try:
            features = self.module(inputs, **switches)
        except (errors.InvalidRngError, errors.ModifyScopeVariableError):
            raise InputError(
                "the trunk draws random numbers or changes its state outside training: give its "
                "__call__ a train argument, and switch dropout and BatchNorm by it"
            ) from None
        shape: tuple[int, ...] = getattr(features, "shape", ())
        if len(shape) != 2 or shape[0] != inputs.shape[0]:
            raise InputError(
                f"the trunk must return one [N, d] array for a batch, not "
                f"{list(shape) or type(features).__name__}: pool or flatten its output"
            )
        return features.astype(jnp.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class FlaxTrunk(Trunk):
    """A module from a batch to `[N, d]`, under a name by which it can be registered.

    It gets uint8 images as floats from 0 to 1, tables with their columns centred and scaled, and
    anything else as it is.

    Attributes:
        variables: Pretrained ones, to start from.
        defaults: Settings that suit it, by their names in `make_config`.
    """

    module: nn.Module
    variables: Variables | None = None
    defaults: Json = dataclasses.field(default_factory=dict)

    takes = "anything"
    scales_columns = True

    def build(self, plan: Architecture, axis_name: str | None, dtype: Any) -> nn.Module:
        return _Wrapped(self.module)

    @property
    def needs(self) -> Json:
        return {"weights": "random", "image_size": None}

    def recipe(self, asked: Asked) -> Json:
        return table_recipe(asked.rows) | self.defaults

    def start(self, random: Variables, weights: str, sample: Sample) -> Variables:
        if self.variables is None:
            return random
        given = {kind: {"module": dict(tree)} for kind, tree in self.variables.items()}
        given = jax.device_get(nn.meta.unbox(given))
        if jax.tree.map(np.shape, given) != jax.tree.map(np.shape, random):
            raise InputError("the trunk's variables do not fit these inputs: check their shapes")
        return given


def as_trunk(given: Any) -> Trunk | None:
    """From a name or a module. One that is bound to variables starts from them."""
    if given is None or isinstance(given, str):
        return None if given is None else TRUNKS[given]
    if isinstance(given, nn.Module):
        module, variables = given.unbind() if given.scope else (given, None)
        given = FlaxTrunk(type(module).__name__, module, dict(variables) if variables else None)
    if not isinstance(given, Trunk):
        raise InputError("`trunk` must be a name, a Trunk, or an instance of a Flax Linen module")
    TRUNKS.check_name(given.name, given)
    return given
