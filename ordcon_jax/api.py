"""Opening models, and adding the user's own parts."""

import os
from typing import TypeVar

import flax.linen as nn

from age_datasets import InputError
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.inference.model import Model
from ordcon_jax.labels import LABELS, Label
from ordcon_jax.training.objectives import OBJECTIVES
from ordcon_jax.training.objectives.base import Objective
from ordcon_jax.trunks import TRUNKS
from ordcon_jax.trunks.base import Trunk
from ordcon_jax.trunks.own import as_trunk

Part = TypeVar("Part", Trunk, Objective, Label)


def load(path: str | os.PathLike[str], trunk: Trunk | nn.Module | None = None) -> Model:
    """Open the model in a finished run or a bundle, local or remote.

    Args:
        trunk: The module that `fit` was given, if it was your own and is not registered.

    Returns:
        An `OrderedModel` or an `IdentityModel`.
    """
    return read_bundle(path, as_trunk(trunk))


def register(part: Part) -> Part:
    """Make a `Trunk`, an `Objective` or a `Label` known by its name, to settings and to `load`.

    Returns:
        The same part.
    """
    if isinstance(part, Trunk):
        TRUNKS.add(part.name, part)
    elif isinstance(part, Objective):
        OBJECTIVES.add(part.name, part)
        part.register_heads()
    elif isinstance(part, Label):
        LABELS.add(part.name, part)
    else:
        raise InputError(
            "register takes a Trunk, an Objective or a Label: wrap a module in FlaxTrunk"
        )
    return part
