"""Exports. Each is checked against the Flax model before it is written."""

import functools
import json
import os
import tempfile
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from age_datasets import InputError
from age_datasets.results import as_json
from age_datasets.storage.files import as_path, is_vacant, write_whole
from ordcon_jax.inference.bundle import read_bundle, write_bundle
from ordcon_jax.inference.model import Model
from ordcon_jax.inference.samples import lifelike_rows

Outputs = dict[str, Any]
Runner = Callable[[np.ndarray], Outputs]

TOLERANCE = 1e-3  # of the model's `tolerances`: years, for age
_CHECKED_BATCHES = (1, 7)


def export(model: Model, format: str, out: str | os.PathLike[str]) -> float:
    """Write the model to `out`, which must be new, and return its largest difference from Flax."""
    path, writers = as_path(out), {"bundle": _bundle, "stablehlo": _stablehlo, "onnx": _onnx}
    if format not in writers:
        raise InputError(f"`format` must be bundle, stablehlo or onnx, not {format}")
    require_new(out, format)
    rows = lifelike_rows(model, max(_CHECKED_BATCHES))
    with jax.enable_x64(model.needs_64_bits):
        content, runner = writers[format](model, rows)
        difference = _check(model, runner, rows)
    if format == "bundle":
        write_bundle(model, path)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)
    return difference


def require_new(out: str | os.PathLike[str], format: str) -> None:
    if (path := as_path(out)).exists() and not (format == "bundle" and is_vacant(path)):
        raise InputError(f"{out} already exists: choose another path, or delete it")


def _forward(model: Model, rows: Any) -> Outputs:
    """Only the scaling of columns and of labels may be in 64 bits."""
    converted = model.intake.convert(rows)
    with jax.enable_x64(False):
        features = model.infer(converted)
    return model.outputs(features)


def _any_batch(rows: np.ndarray) -> jax.ShapeDtypeStruct:
    (batch,) = jax.export.symbolic_shape("batch")
    return jax.ShapeDtypeStruct((batch, *rows.shape[1:]), rows.dtype)


def _bundle(model: Model, rows: np.ndarray) -> tuple[bytes, Runner]:
    with tempfile.TemporaryDirectory() as trial:
        write_bundle(model, as_path(trial))
        return b"", functools.partial(_forward, read_bundle(trial, model.trunk))


def _stablehlo(model: Model, rows: np.ndarray) -> tuple[bytes, Runner]:
    forward = jax.jit(functools.partial(_forward, model))
    exported = jax.export.export(forward, platforms=("cpu", "cuda", "tpu"))(_any_batch(rows))
    content = exported.serialize()
    return bytes(content), jax.export.deserialize(content).call


def _onnx(model: Model, rows: np.ndarray) -> tuple[bytes, Runner]:
    try:
        import onnxruntime

        from ordcon_jax.inference.onnx.graph import to_onnx
    except ImportError:
        raise InputError("ONNX export needs ordcon-jax's [onnx] extra: install it") from None
    name = "inputs" if model.trunk.scales_columns else "embeddings"
    name = "images" if model.architecture.takes_pixels else name
    preprocessing = (as_json(model.framing) or {}) | {"backbone": model.trunk.name}
    about = {"preprocessing": preprocessing, "label": model.label, "columns": model.intake.columns}
    metadata = {key: json.dumps(as_json(value)) for key, value in about.items()}
    content = to_onnx(functools.partial(_forward, model), name, _any_batch(rows), metadata)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return content, lambda rows: dict(zip(names, session.run(names, {name: rows}), strict=True))


def _check(model: Model, runner: Runner, rows: np.ndarray) -> float:
    expected = jax.device_get(_forward(model, rows))
    units, differences = model.tolerances(expected), []
    for batch in _CHECKED_BATCHES:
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
