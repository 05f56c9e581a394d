"""Bundles: a model as safetensors, JSON and a model card. A finished run holds one."""

import dataclasses
import hashlib
import os

import jax
import numpy as np
import safetensors.numpy
from etils import epath
from flax import serialization, traverse_util

from age_datasets import Framing, InputError
from age_datasets.files import as_path, read_versioned, write_json, write_whole
from ordcon_jax.inference.card import model_card
from ordcon_jax.inference.intervals import Intervals
from ordcon_jax.inference.model import Model, Threshold
from ordcon_jax.models.network import Architecture
from ordcon_jax.models.readout import Readout

BUNDLE_FORMAT = 1
MODEL_FOLDER = "model"
RUN_FILE = "run.json"
DESCRIPTION_FILE = "model.json"
_TENSORS_FILE = "model.safetensors"


def write_bundle(model: Model, folder: epath.Path) -> None:
    tree = {"encoder": model.variables, "readout": serialization.to_state_dict(model.readout) or {}}
    # safetensors writes an array's memory as it lies, so each must be in row-major order.
    tree = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32, order="C"), tree)
    tensors = safetensors.numpy.save(traverse_util.flatten_dict(tree, sep="/"))
    description = {
        "format_version": BUNDLE_FORMAT,
        "sha256": hashlib.sha256(tensors).hexdigest(),
        "architecture": dataclasses.asdict(model.architecture),
        "preprocessing": dataclasses.asdict(model.framing),
        "readout": model.readout and model.readout.kind,
        "intervals": model.intervals and dataclasses.asdict(model.intervals),
        "threshold": model.threshold and dataclasses.asdict(model.threshold),
        "details": model.details,
    }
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
    saved = read_versioned(folder / DESCRIPTION_FILE, BUNDLE_FORMAT)
    tensors = (folder / _TENSORS_FILE).read_bytes()
    if hashlib.sha256(tensors).hexdigest() != saved["sha256"]:
        raise InputError(f"{folder / _TENSORS_FILE} is damaged: restore it from a copy")
    tree = traverse_util.unflatten_dict(safetensors.numpy.load(tensors), sep="/")
    return Model(
        Architecture(**saved["architecture"]),
        tree["encoder"],
        Framing(**saved["preprocessing"]),
        saved["details"],
        saved["readout"] and Readout(saved["readout"], **tree["readout"]),
        saved["intervals"] and Intervals(**saved["intervals"]),
        saved["threshold"] and Threshold(**saved["threshold"]),
    )
