"""Reading and checking what users hand to `fit`."""

import dataclasses
import os
from typing import Any

import numpy as np

from age_datasets import DataOptions, InputError
from ordcon_jax.labels import Label, label_named
from ordcon_jax.settings import only
from ordcon_jax.training.config import Config
from ordcon_jax.training.config_file import read_config_file
from ordcon_jax.training.objectives import OBJECTIVES
from ordcon_jax.training.objectives.base import Objective
from ordcon_jax.training.presets import make_config

FEWEST_ROWS = 10

Path = str | os.PathLike[str]


def read_labels(labels: Any, rows: int, label: str | Label | None) -> tuple[np.ndarray, Label]:
    """A column's own name is only a name: a user's "age" need not be a person's."""
    name = getattr(labels, "name", None)
    given = label_named(label) if isinstance(label, str) else label
    label = given or Label(name if isinstance(name, str) and name else "label")
    raw = _vector(labels, rows, "labels")
    if rows < FEWEST_ROWS:
        raise InputError(
            f"too few rows to train and validate on: give {FEWEST_ROWS} or more, not {rows}"
        )
    if raw.dtype.kind in "mM":
        label = dataclasses.replace(label, dates=raw.dtype.name)
        raw = np.where(np.isnat(raw), np.nan, raw.astype(np.int64))
    try:
        values = raw.astype(np.float64, casting="unsafe" if raw.dtype == object else "same_kind")
    except (TypeError, ValueError):
        raise InputError(
            f"`labels` must be numbers, not {raw.dtype}: give ordered names as numbers in their "
            "order, such as {'low': 0, 'high': 1}[name]"
        ) from None
    label.check(values)
    if values.min() == values.max():
        raise InputError(
            f"every row has one {label.name} value, {values[0]:g}: give two or more distinct ones"
        )
    return values, label


def read_groups(groups: Any, rows: int) -> np.ndarray:
    if groups is None:
        return np.full(rows, "")
    names = _vector(groups, rows, "groups").astype(str)
    if (unknown := np.isin(names, ("", "nan", "None", "<NA>", "NaT"))).any():
        raise InputError(
            f"row {unknown.argmax()} has no group: name every row's, or leave such rows out"
        )
    if len(np.unique(names)) < 2:
        raise InputError("all rows are in one group, and validation needs another: drop `groups`")
    return names


def _vector(values: Any, rows: int, name: str) -> np.ndarray:
    vector = np.asarray(values)
    vector = vector[:, 0] if vector.shape[1:] == (1,) else vector
    if vector.shape != (rows,):
        found = len(vector) if vector.ndim == 1 else f"the shape {list(vector.shape)}"
        raise InputError(f"`inputs` has {rows} rows and `{name}` {found}: give both one length")
    return vector


def as_objective(objective: Any) -> Objective | None:
    if objective is None or isinstance(objective, str):
        return None if objective is None else OBJECTIVES[objective]
    own = objective if isinstance(objective, Objective) else Objective.of(objective)
    OBJECTIVES.check_name(own.name, own)
    own.register_heads()
    return own


def as_config(config: Config | Path | None, given: dict[str, Any]) -> Config:
    if config is None or isinstance(config, Config):
        return config or make_config()
    if not isinstance(config, str | os.PathLike):
        raise InputError("`config` must come from make_config, or be the path of a TOML file")
    settings = {
        name: value for name, value in read_config_file(config).items() if not given.get(name)
    }
    for name in ("data", "out", *only(DataOptions, settings)):  # a command's, which reads a source
        settings.pop(name, None)
    return make_config(**settings)


def check_supported(config: Config) -> None:
    if config.task != "ordered":
        raise InputError("fit learns an ordered label: for identity, use ordcon train on a source")
    if config.extra.extra_data:
        raise InputError("`extra_data` names sources: use ordcon train, or join the arrays")
    if config.splitting.label_fraction < 1 or config.splitting.withheld_labels:
        raise InputError("fit takes every row: drop `label_fraction` and `withheld_labels`")
    if config.splitting.protocol or config.splitting.lists or config.splitting.fold:
        raise InputError(
            "fit holds out no test rows: drop `protocol`, `lists` and `fold`, and give it the "
            "training rows alone"
        )
