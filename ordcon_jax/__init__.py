"""OrdCon: contrastive learning for ordered labels, age estimation and recognition across ages.

`ordcon_jax.losses` needs only JAX. `ordcon_jax.load` opens a trained model.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ordcon_jax.inference.model import Model

__all__ = ["load"]


def load(path: str | os.PathLike[str]) -> Model:
    """Open the model in a finished run or a bundle, local or remote."""
    from ordcon_jax.inference.bundle import read_bundle  # keeps Flax out of the losses' import

    return read_bundle(path)
