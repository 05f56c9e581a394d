"""What a model takes from its parent, and what it says of where it came from."""

import dataclasses
from pathlib import PurePath

import numpy as np

from age_datasets import SYNTHETIC, InputError
from age_datasets.protocols.lineage import UNKNOWN, Lineage
from ordcon_jax.inference.bundle import read_architecture
from ordcon_jax.inference.card import data_terms
from ordcon_jax.inference.details import Details, TrainedOn
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.inference.intake import Intake
from ordcon_jax.settings import flat
from ordcon_jax.training.config import Config
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.presets import Recipe, Situation
from ordcon_jax.training.tasks.learner import part, with_part
from ordcon_jax.trunks.base import Architecture, Variables


def beside_parent(situation: Situation, config: Config) -> Situation:
    """A run that starts from a model has that model's network, unless it is told otherwise."""
    if not (path := config.network.init_from):
        return situation
    plan = read_architecture(path)
    network = {"backbone": plan.backbone, "feature_width": plan.ordered_width}
    frozen = {"frozen_layers": "all"} if plan.frozen else {}
    return situation._replace(inherited=network | frozen)


def inherited_intake(parent: FlaxModel, ours: Architecture, own: Intake) -> Intake:
    """Its first layer expects columns scaled as its own were. Refuses another network."""
    theirs = parent.architecture
    shape = ours.input_shape if parent.trunk.takes == "images" else theirs.input_shape
    free = {name: getattr(ours, name) for name in ("identity_width", "mirror", "patch_dropout")}
    alike = dataclasses.replace(theirs, input_shape=shape, **free)
    if alike != ours or parent.intake.columns != own.columns:
        raise InputError(
            "the model in `init_from` has another network: give inputs like its own, with "
            f'`backbone="{theirs.backbone}"` `feature_width={theirs.ordered_width}` '
            f"`adapter_width={theirs.adapter_width}`" + ' `frozen_layers="all"`' * theirs.frozen
        )
    return parent.intake if own.centre else own


def inherited_encoder(parent: FlaxModel, encoder: Variables) -> Variables:
    """With every layer that the parent has too."""
    shared = encoder["params"].keys() & parent.variables["params"].keys()
    for name in shared | {"trunk"}:
        encoder = with_part(encoder, name, part(parent.variables, name))
    return encoder


def lineage_after(parent: FlaxModel | None) -> Lineage:
    """Arrays name nobody. A source's front adds what the model has seen."""
    return UNKNOWN | ((parent and parent.lineage) or UNKNOWN)


def details_of(
    recipe: Recipe,
    examples: Examples,
    parent: FlaxModel | None,
    validation: dict[str, float],
    readout: str | None,
) -> Details:
    trunk, weights = recipe.trunk, recipe.config.network.weights
    labels = examples.labels[examples.train]
    extent = float(labels.min()), float(labels.max()), float(np.median(labels))
    data = TrainedOn(
        examples.dataset, examples.dataset == SYNTHETIC, len(labels), *extent, len(examples.extra)
    )
    started_from = [trunk.pretrained[weights]] if weights != "random" else []
    inherited = parent.details.terms if parent else started_from
    datasets = (examples.dataset, *examples.extra_datasets)
    terms = (*data_terms(datasets, examples.framing), *trunk.terms, *inherited)
    settings = flat(recipe.config)
    for name in ("init_from", "views_from", *["backbone"] * recipe.config.network.is_onnx):
        settings[name] = settings[name] and PurePath(settings[name]).name
    for name in ("lists", "extra_data"):
        settings[name] = [PurePath(path).name for path in settings[name]]
    return Details(settings, data, tuple(dict.fromkeys(terms)), validation, readout)
