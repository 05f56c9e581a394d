"""The objectives on the ordered features, by name."""

from typing import TYPE_CHECKING

from ordcon_jax.registry import Registry

if TYPE_CHECKING:
    from ordcon_jax.training.objectives.base import Objective

_BUILT_IN = (
    *("ordcon", "order", "hard-proxy", "soft-proxy", "order-hard-proxy", "supcon", "simclr"),
    *("rank-n-contrast", "gol", "l1", "mean-variance", "or-cnn", "dldl-v2"),
    *("distribution", "ordcon-distribution"),
)

OBJECTIVES: "Registry[Objective]" = Registry(
    "objective",
    {name: f"{__name__}.built_in:{name.upper().replace('-', '_')}" for name in _BUILT_IN},
)
