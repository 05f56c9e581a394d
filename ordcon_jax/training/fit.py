"""`fit`: the trainer's front for users' arrays."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from typing import Any, cast

import flax.linen as nn
import numpy as np

from age_datasets import DataOptions, InputError
from age_datasets.errors import Damaged
from age_datasets.metrics.estimates import Errors
from age_datasets.protocols.split import set_aside
from age_datasets.results import as_json
from age_datasets.storage.records import checksum, write_json
from ordcon_jax.inference.bundle import read_bundle, write_bundle
from ordcon_jax.inference.intake import (
    Inputs,
    as_array,
    blocks,
    check_kind,
    column_names,
    require_finite,
)
from ordcon_jax.inference.ordered import OrderedModel
from ordcon_jax.labels import Label, label_named
from ordcon_jax.settings import only
from ordcon_jax.training.config import Config
from ordcon_jax.training.config_file import read_config_file
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import Run, StoredData
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.fingerprints import (
    array_fingerprint,
    code_fingerprints,
    weights_fingerprint,
)
from ordcon_jax.training.objectives import OBJECTIVES
from ordcon_jax.training.objectives.base import Objective
from ordcon_jax.training.predictions import estimate_columns, write_predictions
from ordcon_jax.training.presets import InputKind, Recipe, Situation, make_config, resolve
from ordcon_jax.training.trainer import train_model
from ordcon_jax.trunks.base import Trunk
from ordcon_jax.trunks.own import as_trunk

FEWEST_ROWS = 10

Path = str | os.PathLike[str]


def fit(
    inputs: Any,
    labels: Any,
    groups: Any = None,
    config: Config | Path | None = None,
    trunk: str | Trunk | nn.Module | None = None,
    objective: str | Objective | Callable[..., Any] | None = None,
    out: Path | None = None,
    *,
    label: str | Label | None = None,
) -> OrderedModel:
    """Learn an ordered label. Some rows are set aside to choose the model and calibrate it.

    Args:
        inputs: `[N, d]` numbers on any scale, `[N, H, W, 3]` uint8 images, or anything with a
            length that gives rows by index. Your own trunk may take rows of any shape.
        labels: `[N]` finite numbers, or dates.
        groups: `[N]` names. Rows of one group never straddle training and validation.
        config: From `make_config`, or the path of a TOML file of settings.
        trunk: A name, or a Flax Linen module from a batch to `[N, d]`. It gets dropout keys, its
            mutable collections, and `train=` if it takes that. The default suits the inputs.
        objective: A name, a function with `ordcon_loss`'s signature, or an `Objective`.
        out: A run folder, with checkpoints and resuming. Without it, nothing is written.
        label: The label's name, or a `Label` that also gives its unit and range.

    Returns:
        The model.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> readings = rng.normal(size=(200, 3))
        >>> model = fit(readings, readings[:, 0], config=make_config(pretrain_steps=100))
        >>> model.predict(readings[:5]).value.shape
        (5,)
    """
    array, run = as_array(inputs), None if out is None else Run(out)
    values, described = _read_labels(labels, len(array), label)
    names = _read_groups(groups, len(array))
    own_trunk, own_objective = as_trunk(trunk), _as_objective(objective)
    asked = _as_config(config, {"backbone": own_trunk, "objective": own_objective})
    situation = Situation(_kind_of(array), len(array), described)
    recipe = resolve(
        asked,
        situation,
        run.settings_if_any(Config, "fit") if run else None,
        own_trunk,
        own_objective,
    )
    _check_supported(recipe.config)
    check_kind(recipe.trunk, array)
    if isinstance(array, np.ndarray) and array.dtype.kind == "f":
        for rows in blocks(array):  # other sources are checked as they are read
            require_finite(array[rows], rows, column_names(inputs))

    splitting, everything = recipe.config.splitting, np.arange(len(array))
    owners = everything if groups is None else np.unique(names, return_inverse=True)[1]
    rng = np.random.default_rng(splitting.seed)
    validation = set_aside(everything, owners, splitting.validation_fraction, rng)
    examples = Examples(
        recipe.trunk.extract(array, None),
        values,
        names,
        np.setdiff1d(everything, validation),
        validation,
        columns=column_names(inputs),
    )
    return _train(recipe, examples, run)


def _train(recipe: Recipe, examples: Examples, run: Run | None) -> OrderedModel:
    origin = recipe.config.network.init_from
    parent = read_bundle(origin, recipe.trunk) if origin else None
    with contextlib.ExitStack() as held:
        if run:
            fingerprints = code_fingerprints(recipe) | {
                "inputs": array_fingerprint(examples.inputs),
                "labels": array_fingerprint(examples.labels),
                "groups": checksum(np.unique(examples.groups, return_inverse=True)[1].tolist()),
                "columns": checksum(examples.columns),
                "label": checksum(as_json(recipe.label)),
                "init_from": weights_fingerprint(parent and parent.variables),
            }
            data = StoredData("", DataOptions(), examples.dataset, fingerprints)
            held.enter_context(run.claimed("fit", recipe.config, data))
            if hosts.on_leader(run.result_file.exists):
                with contextlib.suppress(Damaged):  # it is made again from the last checkpoint
                    return cast(OrderedModel, read_bundle(run.folder, recipe.trunk))

        trained, course = train_model(recipe, examples, run, parent)
        model, rows = cast(OrderedModel, trained), examples.validation
        answer, truth = (
            model.estimate(model.encode(Inputs(examples.inputs, model.intake), rows)),
            examples.labels[rows],
        )
        errors = Errors.of(truth, answer, model.baseline, recipe.label.tolerance)
        measured = {"label": recipe.label.name, "evaluated_on": "validation", **errors}
        model = model.measured_as(measured)

        def store(run: Run) -> None:
            write_bundle(model, run.model)
            write_predictions(
                run, {"row": rows} | estimate_columns(recipe.label.name, truth, *answer)
            )
            write_json(run.result_file, measured | as_json(course))  # last: it marks the end

        if run:
            hosts.on_leader(lambda: store(run))
    return model


def _read_labels(labels: Any, rows: int, label: str | Label | None) -> tuple[np.ndarray, Label]:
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


def _read_groups(groups: Any, rows: int) -> np.ndarray:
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


def _kind_of(array: Any) -> InputKind:
    return "table" if len(array.shape) == 2 else "images"


def _as_objective(objective: Any) -> Objective | None:
    if objective is None or isinstance(objective, str):
        return None if objective is None else OBJECTIVES[objective]
    own = objective if isinstance(objective, Objective) else Objective.of(objective)
    OBJECTIVES.check_name(own.name, own)
    own.register_heads()
    return own


def _as_config(config: Config | Path | None, given: dict[str, Any]) -> Config:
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


def _check_supported(config: Config) -> None:
    if config.task != "ordered":
        raise InputError("fit learns an ordered label: for identity, use ordcon train on a source")
    if config.splitting.protocol or config.splitting.lists or config.splitting.fold:
        raise InputError(
            "fit holds out no test rows: drop `protocol`, `lists` and `fold`, and give it the "
            "training rows alone"
        )
