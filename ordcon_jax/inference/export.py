"""Exports. Each is checked against the Flax model before it is written."""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from age_datasets import InputError
from age_datasets.results import Json
from age_datasets.storage.files import as_path, is_vacant, write_whole
from ordcon_jax.inference.bundle import read_bundle, write_bundle
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.inference.intervals import COVERAGE
from ordcon_jax.inference.onnx.file import Calibration, Header, sealed_export
from ordcon_jax.inference.onnx.models import read_export
from ordcon_jax.inference.pytorch import WEIGHTS_FILE, pytorch_files
from ordcon_jax.inference.samples import lifelike_rows
from ordcon_jax.trunks import TRUNKS

Outputs = dict[str, Any]
Runner = Callable[[np.ndarray], Outputs]
Made = tuple[Callable[[epath.Path], None], Runner]  # what writes an export, and what runs it

TOLERANCE = 1e-3  # of the model's `tolerances`: years, for age
_CHECKED_BATCHES = (1, 7)
_STABLEHLO_VERSION = "1.13.0"  # which JAX 0.10.0 reads


def export(model: FlaxModel, format: str, out: str | os.PathLike[str]) -> float:
    """Write the model to `out`, which must be new, and return its largest difference from Flax."""
    if format not in _MAKERS:
        raise InputError(f"`format` must be one of {', '.join(_MAKERS)}, not {format}")
    require_new(out, format)
    rows = lifelike_rows(model, max(_CHECKED_BATCHES))
    with jax.enable_x64(model.needs_64_bits):
        write, runner = _MAKERS[format](model, rows)
        # Only a graph can go wrong by the size of the batch, and each size has to be compiled.
        batches = _CHECKED_BATCHES if format in ("stablehlo", "onnx") else (len(rows),)
        difference = _check(model, runner, rows, batches)
    write(as_path(out))
    return difference


def require_new(out: str | os.PathLike[str], format: str) -> None:
    may_be_folder = format in ("bundle", "safetensors") and not _is_lone_weights(as_path(out))
    if (path := as_path(out)).exists() and not (may_be_folder and is_vacant(path)):
        raise InputError(f"{out} already exists: choose another path, or delete it")


def _is_lone_weights(path: epath.Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def _write_file(content: bytes, path: epath.Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)


def _forward(model: FlaxModel, rows: Any) -> Outputs:
    """Only the scaling of columns and of labels may be in 64 bits."""
    converted = model.intake.convert(rows)
    with jax.enable_x64(False):
        features = model.infer(converted)
    return model.outputs(features)


def _any_batch(rows: np.ndarray) -> jax.ShapeDtypeStruct:
    (batch,) = jax.export.symbolic_shape("batch")
    return jax.ShapeDtypeStruct((batch, *rows.shape[1:]), rows.dtype)


def _bundle(model: FlaxModel, rows: np.ndarray) -> Made:
    with tempfile.TemporaryDirectory() as trial:
        write_bundle(model, as_path(trial))
        runner = functools.partial(_forward, read_bundle(trial, model.trunk))
    return functools.partial(write_bundle, model), runner


def _stablehlo(model: FlaxModel, rows: np.ndarray) -> Made:
    forward = jax.jit(functools.partial(_forward, model))
    exported = jax.export.export(forward, platforms=("cpu", "cuda", "tpu"))(_any_batch(rows))
    # JAX writes for releases up to four weeks older than itself, and we support older ones.
    with mlir.make_ir_context():
        module = stablehlo.serialize_portable_artifact(
            exported.mlir_module(serialized=False), _STABLEHLO_VERSION, allow_other_dialects=True
        )
    content = dataclasses.replace(exported, mlir_module_serialized=module).serialize()
    return functools.partial(_write_file, bytes(content)), jax.export.deserialize(content).call


def _onnx(model: FlaxModel, rows: np.ndarray) -> Made:
    from ordcon_jax.inference.onnx.graph import to_onnx

    name = "inputs" if model.trunk.scales_columns else "embeddings"
    name = "images" if model.architecture.takes_pixels else name
    graph = to_onnx(functools.partial(_forward, model), name, _any_batch(rows))
    content = sealed_export(graph, _header(model), model.card, model.trunk.own_arrays)
    return functools.partial(_write_file, content), read_export(content, "the export").run


def _header(model: Any) -> Header:
    own: Json = (
        {"threshold": model.threshold, "fingerprint": model.fingerprint}
        if model.task == "identity"
        else {"calibration": Calibration(COVERAGE, model.scale, model.grades)}
    )
    return Header(
        task=model.task,
        label=model.label,
        preprocessing=model.framing,
        architecture=model.architecture,
        takes=model.trunk.takes,
        is_adapter=model.trunk.is_adapter and TRUNKS.is_built_in(model.trunk.name),
        intake=model.intake,
        details=model.details,
        **own,
    )


def _safetensors(model: FlaxModel, rows: np.ndarray) -> Made:
    files, reread = pytorch_files(model)

    def write(path: epath.Path) -> None:
        places = {path: WEIGHTS_FILE} if _is_lone_weights(path) else {path / n: n for n in files}
        for place, name in places.items():
            _write_file(files[name], place)

    return write, functools.partial(_forward, reread)


_MAKERS = {"bundle": _bundle, "stablehlo": _stablehlo, "onnx": _onnx, "safetensors": _safetensors}


def _check(model: FlaxModel, runner: Runner, rows: np.ndarray, batches: tuple[int, ...]) -> float:
    expected = jax.device_get(_forward(model, rows))
    units, differences = model.tolerances(expected), []
    for batch in batches:
        for name, values in jax.device_get(runner(rows[:batch])).items():
            wanted = expected[name][:batch]
            gaps = np.subtract(values, wanted, np.zeros_like(wanted), where=values != wanted)
            differences.append(np.abs(gaps).max() / units[name])
    largest = float(np.max(differences))
    if not largest <= TOLERANCE:
        raise InputError(
            f"the export differs from the Flax model by {largest:.2g}, so it was not written: "
            'use `format="bundle"`, and report this'
        )
    return largest
