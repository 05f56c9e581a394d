"""Bundles: a model as safetensors, JSON and a model card. A finished run holds one."""

import dataclasses
import hashlib
import os
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from etils import epath
from flax import serialization, traverse_util

from age_datasets import Framing, InputError
from age_datasets.errors import parsing, require
from age_datasets.matching.thresholds import Threshold
from age_datasets.protocols.lineage import Lineage
from age_datasets.storage.files import as_path, write_whole
from age_datasets.storage.records import (
    checked,
    checksum,
    read_json,
    read_stored,
    read_versioned,
    write_json,
)
from ordcon_jax.inference.card import model_card
from ordcon_jax.inference.intervals import Intervals
from ordcon_jax.inference.model import Model
from ordcon_jax.models.encoder import Architecture, Encoder
from ordcon_jax.models.heads import Readout, ReadoutKind

BUNDLE_FORMAT = 1
MODEL_FOLDER = "model"
RUN_FILE = "run.json"
SPLIT_FILE = "split.json"
DESCRIPTION_FILE = "model.json"
_TENSORS_FILE = "model.safetensors"


@dataclasses.dataclass(frozen=True)
class _Description:
    sha256: str
    architecture: Architecture
    preprocessing: Framing
    readout: ReadoutKind | None
    intervals: Intervals | None
    threshold: Threshold | None
    details: dict[str, Any]
    lineage: Lineage | None = None


def write_bundle(model: Model, folder: epath.Path) -> None:
    tree = {"encoder": model.variables, "readout": serialization.to_state_dict(model.readout) or {}}
    # safetensors writes an array's memory as it lies, so each must be in row-major order.
    tree = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32, order="C"), tree)
    tensors = safetensors.numpy.save(traverse_util.flatten_dict(tree, sep="/"))
    description = dataclasses.asdict(
        _Description(
            hashlib.sha256(tensors).hexdigest(),
            model.architecture,
            model.framing,
            model.readout.kind if model.readout else None,
            model.intervals,
            model.threshold,
            model.details,
            model.lineage,
        )
    )
    description = {"format_version": BUNDLE_FORMAT, "checksum": checksum(description)} | description
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / _TENSORS_FILE, tensors)
    write_whole(folder / "README.md", model_card(model).encode())
    write_json(folder / DESCRIPTION_FILE, description)  # last: it marks the bundle as whole


def read_bundle(path: str | os.PathLike[str]) -> Model:
    folder = as_path(path)
    if (folder / RUN_FILE).exists():
        folder /= MODEL_FOLDER
        if not (folder / DESCRIPTION_FILE).exists():
            raise InputError(
                f"{path} holds no finished model: run its command again to finish it or, "
                "for a cross-validation, give one of its folds"
            )
    if not (folder / DESCRIPTION_FILE).exists():
        raise InputError(f"{path} is neither a run nor a bundle: give the folder of one")
    model = _read_model(folder)
    if model.lineage is None and (folder.parent / RUN_FILE).exists():
        split = read_json(folder.parent / SPLIT_FILE)
        with parsing(folder.parent / SPLIT_FILE):
            lineage = Lineage.of_split_file(split, not model.details["config"]["init_from"])
        return dataclasses.replace(model, lineage=lineage)
    return model


def _read_model(folder: epath.Path) -> Model:
    saved = read_versioned(folder / DESCRIPTION_FILE, BUNDLE_FORMAT)
    tensors = read_stored(folder / _TENSORS_FILE)
    with parsing(folder / DESCRIPTION_FILE):
        del saved["format_version"]
        stated = saved.pop("checksum", None)
        require(stated in (None, checksum(saved)))
        about = checked(_Description, saved)
        with parsing(folder / _TENSORS_FILE):
            require(hashlib.sha256(tensors).hexdigest() == about.sha256)
        tree = traverse_util.unflatten_dict(safetensors.numpy.load(tensors), sep="/")
        model = Model(
            about.architecture,
            tree["encoder"],
            about.preprocessing,
            about.details,
            Readout(about.readout, **tree["readout"]) if about.readout else None,
            about.intervals,
            about.threshold,
            about.lineage,
        )
        if stated is None:
            _check_consistent(model)
    return model


def _check_consistent(model: Model) -> None:
    """All that can be checked of a description that has no checksum."""
    plan, details = model.architecture, model.details
    require(model.framing == Framing(landmarks=model.framing.landmarks))
    require(plan.backbone == details["config"]["backbone"])
    require(not plan.takes_images or plan.input_size == details["config"]["image_size"])
    example = jax.ShapeDtypeStruct((1, *plan.input_shape), np.float32)
    expected = jax.eval_shape(Encoder(plan).init, jax.random.key(0), example)
    require(jax.tree.map(np.shape, expected) == jax.tree.map(np.shape, model.variables))
    require(bool(model.readout) == bool(model.intervals) != bool(model.threshold))
    require(not model.readout or float(details["training_median_age"]) >= 0)
    require("init_from" in details["config"] and all(isinstance(t, str) for t in details["terms"]))
    model_card(model)
