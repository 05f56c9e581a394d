"""`fit`: the trainer's front for users' arrays."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import flax.linen as nn
import numpy as np

from age_datasets import DataOptions
from age_datasets.errors import Damaged
from age_datasets.protocols.split import set_aside
from age_datasets.results import as_json
from age_datasets.storage.records import checksum, write_json, write_npz
from ordcon_jax.inference.bundle import read_bundle, write_bundle
from ordcon_jax.inference.flax_models import FlaxOrdered
from ordcon_jax.inference.intake import (
    Inputs,
    as_array,
    blocks,
    check_kind,
    column_names,
    require_finite,
)
from ordcon_jax.labels import Label
from ordcon_jax.training import arguments
from ordcon_jax.training.arguments import Path
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import Run, StoredData
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.fingerprints import (
    array_fingerprint,
    code_fingerprints,
    weights_fingerprint,
)
from ordcon_jax.training.objectives.base import Objective
from ordcon_jax.training.predictions import (
    errors_of,
    estimate_columns,
    score_rows,
    write_predictions,
)
from ordcon_jax.training.presets import Recipe, Situation, resolve
from ordcon_jax.training.tasks.origins import beside_parent
from ordcon_jax.training.trainer import train_model
from ordcon_jax.trunks.base import Trunk
from ordcon_jax.trunks.own import as_trunk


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
) -> FlaxOrdered:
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
        >>> from ordcon_jax import make_config
        >>> rng = np.random.default_rng(0)
        >>> readings = rng.normal(size=(200, 3))
        >>> model = fit(readings, readings[:, 0], config=make_config(pretrain_steps=100))
        >>> model.predict(readings[:5]).value.shape
        (5,)
    """
    array, run = as_array(inputs), None if out is None else Run(out)
    values, described = arguments.read_labels(labels, len(array), label)
    names = arguments.read_groups(groups, len(array))
    own_trunk, own_objective = as_trunk(trunk), arguments.as_objective(objective)
    asked = arguments.as_config(config, {"backbone": own_trunk, "objective": own_objective})
    situation = Situation("table" if len(array.shape) == 2 else "images", len(array), described)
    stored = run.settings_if_any(Config, "fit") if run else None
    recipe = resolve(asked, beside_parent(situation, asked), stored, own_trunk, own_objective)
    arguments.check_supported(recipe.config)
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


def _train(recipe: Recipe, examples: Examples, run: Run | None) -> FlaxOrdered:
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
                    return cast(FlaxOrdered, read_bundle(run.folder, recipe.trunk))

        trained, course = train_model(recipe, examples, run, parent)
        model, rows = cast(FlaxOrdered, trained), examples.validation
        scores = score_rows(
            model, Inputs(examples.inputs, model.intake), rows, examples.labels[rows]
        )
        groups, label = examples.groups[rows], recipe.label
        scores["group"] = np.unique(groups, return_inverse=True)[1] if groups[0] else rows
        about = {"label": label.name, "unit": label.unit, "tolerance": label.tolerance}
        measured = about | {"evaluated_on": "validation", **errors_of(scores, label)}
        model = model.measured_as(measured)

        def store(run: Run) -> None:
            write_bundle(model, run.model)
            write_predictions(run, {"row": rows} | estimate_columns(label.name, scores))
            write_npz(run.scores_file, scores)
            write_json(run.result_file, measured | as_json(course))  # last: it marks the end

        if run:
            hosts.on_leader(lambda: store(run))
    return model
