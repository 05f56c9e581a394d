"""The named experiments. docs/results.md holds their tables."""

import dataclasses
from typing import Any

from ordcon_jax.training.objectives import OBJECTIVES

Settings = dict[str, Any]  # by their flat names

_TABLE_IX = ("ordcon", "order-hard-proxy", "hard-proxy", "order", "supcon")


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Settings to compare. Each arm is set against the first.

    Attributes:
        arms: What sets each arm apart, by its name.
        shared: What all arms have in common, unless the user says otherwise.
        on_photos: More of that, for photos under the default preset.
        tuned: Each fold's validation people choose among three settings of an arm.
        elsewhere: The arms train on all of the other set, and never see the data they are
            scored on.
        parent: The run, among the experiments' folders, that the arms start from.
    """

    arms: dict[str, Settings]
    shared: Settings = dataclasses.field(default_factory=dict)
    on_photos: Settings = dataclasses.field(default_factory=dict)
    seeds: int = 1
    tuned: bool = False
    elsewhere: bool = False
    parent: str | None = None


def _by_objective(*names: str) -> dict[str, Settings]:
    return {name: {"objective": name} for name in names}


_RESNET = {"backbone": "resnet18"}
_FROZEN_IDENTITY = {"task": "identity", "backbone": "dlib"}

EXPERIMENTS = {
    "objectives": Experiment(_by_objective(*OBJECTIVES), {"backbone": "dlib"}, seeds=3, tuned=True),
    "identity-ablation": Experiment(
        _by_objective(*_TABLE_IX)
        | {"no-reversal": {"reversal_start": None}, "no-age-loss": {"age_weight": 0}},
        _FROZEN_IDENTITY,
        seeds=3,
    ),
    "age-groups": Experiment(
        {f"{years}-years": {"age_group_years": years} for years in (6, 5, 7, 8, 9, 10)},
        _FROZEN_IDENTITY,
        seeds=3,
    ),
    "lopo": Experiment(_by_objective("ordcon"), {"backbone": "dlib", "protocol": "lopo"}),
    "cross-dataset": Experiment(
        _by_objective("ordcon", "l1", "rank-n-contrast"),
        {"protocol": "all"},
        _RESNET,
        elsewhere=True,
    ),
    "transfer": Experiment(_by_objective("ordcon"), parent="cross-dataset/ordcon"),
    "imagenet": Experiment(_by_objective("ordcon", "l1"), on_photos=_RESNET),
}
