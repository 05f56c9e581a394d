"""The named experiments, and one over any setting."""

import dataclasses
from collections.abc import Sequence
from typing import Any, get_origin

from age_datasets import DataOptions, InputError
from ordcon_jax.settings import flat_fields, from_text, unknown_setting
from ordcon_jax.training.config import Config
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
        prefix: Of the arms' folders.
    """

    arms: dict[str, Settings]
    shared: Settings = dataclasses.field(default_factory=dict)
    on_photos: Settings = dataclasses.field(default_factory=dict)
    seeds: int = 1
    tuned: bool = False
    elsewhere: bool = False
    parent: str | None = None
    prefix: str = ""


def over_values(setting: str, values: Sequence[Any], elsewhere: bool) -> Experiment:
    """A setting that is a list takes its items with commas between them, and None for no item."""
    fields = flat_fields(Config)
    if setting in ("task", "fold", "seed") or setting in flat_fields(DataOptions):
        raise InputError(
            f"`{setting}` changes what is scored: train a run for each, and use ordcon compare"
        )
    if setting not in (known := ["preset", *fields]):
        raise unknown_setting(setting, [*known, *EXPERIMENTS])
    if len(arms := {str(value): from_text({setting: value}) for value in values}) < 2:
        raise InputError(f"give two different values of `{setting}` or more, with `values`")
    if setting in fields and get_origin(fields[setting][1].type) is tuple:
        arms = {name: {setting: name.split(",") if name != "None" else []} for name in arms}
    shared = {"protocol": "all"} if elsewhere else {}
    return Experiment(arms, shared, elsewhere=elsewhere, prefix=f"{setting.replace('_', '-')}-")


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
