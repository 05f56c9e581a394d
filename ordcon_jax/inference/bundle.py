"""Bundles: a model as safetensors, JSON and a model card. A finished run holds one."""

import dataclasses
import os
from typing import Literal

import jax
import numpy as np
from etils import epath
from flax import traverse_util

from age_datasets import Framing, InputError
from age_datasets.errors import parsing, require
from age_datasets.protocols.lineage import Lineage
from age_datasets.results import Json, if_known, inline
from age_datasets.storage.files import as_path, is_file, write_whole
from age_datasets.storage.formats import Arrays, Format
from age_datasets.storage.records import read_json
from ordcon_jax.inference.details import Details
from ordcon_jax.inference.flax_models import FlaxIdentity, FlaxModel, FlaxOrdered
from ordcon_jax.inference.format_1 import bundle_from_format_1
from ordcon_jax.inference.intake import Inputs, Intake
from ordcon_jax.inference.samples import sample_rows
from ordcon_jax.labels import Label
from ordcon_jax.trunks import TRUNKS
from ordcon_jax.trunks.base import Architecture, Trunk

MODEL_FOLDER = "model"
RUN_FILE = "run.json"
SPLIT_FILE = "split.json"
DESCRIPTION_FILE = "model.json"

_MODELS: dict[str, type[FlaxModel]] = {model.task: model for model in (FlaxOrdered, FlaxIdentity)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Description:
    """`own` is the model's `own_parts`. `unsealed` marks one that was stored without a checksum."""

    task: Literal["ordered", "identity"]
    label: Label
    architecture: Architecture
    intake: Intake
    preprocessing: Framing | None
    own: Json = inline()
    details: Details
    lineage: Lineage | None = None
    unsealed: bool | None = if_known()


def _from_format_2(saved: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Its intervals had one band."""
    if saved["task"] != "ordered":
        return saved, arrays
    band = {"band_rows": [len(arrays["interval_factors"])]}
    return saved | {"estimator": saved["estimator"] | band}, arrays


BUNDLE = Format(_Description, (bundle_from_format_1, _from_format_2))


def write_bundle(model: FlaxModel, folder: epath.Path) -> None:
    own, arrays = model.own_parts()
    arrays |= {"encoder": model.variables, "trunk": model.trunk.own_arrays}
    if not TRUNKS.is_built_in(model.architecture.backbone):
        arrays["witness"] = _witness(model)
    description = _Description(
        task=model.task,  # type: ignore[arg-type]
        label=model.label,
        architecture=model.architecture,
        intake=model.intake,
        preprocessing=model.framing,
        own=own,
        details=model.details,
        lineage=model.lineage,
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / "README.md", model.card.encode())
    flat = traverse_util.flatten_dict(arrays, sep="/")
    BUNDLE.write_with_arrays(folder / DESCRIPTION_FILE, description, flat)


def read_architecture(path: str | os.PathLike[str]) -> Architecture:
    description = _model_folder(path) / DESCRIPTION_FILE
    return BUNDLE.read_with_arrays(description)[0].architecture


def _model_folder(path: str | os.PathLike[str]) -> epath.Path:
    if is_file(folder := as_path(path)):
        raise InputError(f"{path} is a file: give the folder of a run or a bundle")
    if (folder / RUN_FILE).exists():
        folder /= MODEL_FOLDER
        if not (folder / DESCRIPTION_FILE).exists():
            raise InputError(
                f"{path} holds no finished model: run its command again to finish it or, "
                "for a cross-validation, give one of its folds"
            )
    if not (folder / DESCRIPTION_FILE).exists():
        raise InputError(f"{path} is neither a run nor a bundle: give the folder of one")
    return folder


def read_bundle(path: str | os.PathLike[str], trunk: Trunk | None = None) -> FlaxModel:
    folder = _model_folder(path)
    model = _read_model(folder, trunk)
    if model.lineage is None and (folder.parent / RUN_FILE).exists():
        split = read_json(folder.parent / SPLIT_FILE)
        with parsing(folder.parent / SPLIT_FILE):
            lineage = Lineage.of_split_file(split, not model.details.config["init_from"])
        return dataclasses.replace(model, lineage=lineage)
    return model


def _read_model(folder: epath.Path, trunk: Trunk | None) -> FlaxModel:
    about, flat = BUNDLE.read_with_arrays(folder / DESCRIPTION_FILE)
    name, arrays = about.architecture.backbone, traverse_util.unflatten_dict(flat, sep="/")
    if trunk is None and name not in TRUNKS:
        raise InputError(
            f"{folder} was trained on your own {name}: open it in Python, and give that as `trunk`"
        )
    with parsing(folder / DESCRIPTION_FILE):
        own = trunk if trunk and "witness" in arrays else TRUNKS[name]
        model = _MODELS[about.task].with_parts(
            about.own,
            arrays,
            trunk=own.with_arrays(arrays.get("trunk", {})),
            architecture=about.architecture,
            variables=arrays["encoder"],
            intake=about.intake,
            label=about.label,
            details=about.details,
            framing=about.preprocessing,
            lineage=about.lineage,
        )
        if about.unsealed:
            require(_fits_its_trunk(model) and model.card)
    if "witness" in arrays and not _is_witnessed(model, arrays["witness"]):
        raise InputError(
            f"this trunk does not compute what the {name} in {folder} did: give the same module, "
            "with the same settings, as `trunk`"
        )
    return model


def _witness(model: FlaxModel) -> np.ndarray:
    """The features of made-up rows: shapes alone would not tell a changed activation."""
    return model.encode(Inputs(sample_rows(model, 2), model.intake))["ordered"]


def _is_witnessed(model: FlaxModel, witness: np.ndarray) -> bool:
    tolerance = 0.02 * np.abs(witness).max()  # of another device's arithmetic
    return _fits_its_trunk(model) and np.allclose(_witness(model), witness, 0, tolerance)


def _fits_its_trunk(model: FlaxModel) -> bool:
    expected = jax.eval_shape(
        lambda key: model.encoder.random_variables(key, model.intake.dtype), jax.random.key(0)
    )
    ours, theirs = (traverse_util.flatten_dict(tree) for tree in (model.variables, expected))
    return jax.tree.map(np.shape, ours) == jax.tree.map(np.shape, theirs)
