"""Exports. Each is checked against the Flax model before it is written."""

import os
import tempfile
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np
from etils import epath

from age_datasets import InputError
from age_datasets.drawing import draw_face
from age_datasets.photos.cropping import crop_by_eyes
from age_datasets.storage.files import as_path, is_vacant, write_whole
from ordcon_jax.inference.bundle import read_bundle, write_bundle
from ordcon_jax.inference.model import Model

Format = Literal["bundle", "stablehlo", "onnx"]
Runner = Callable[[np.ndarray], dict[str, Any]]

TOLERANCE = 1e-3  # in years, and for embeddings as a share of their largest entry
_CHECKED_BATCHES = (1, 7)


def export(model: Model, format: Format, out: str | os.PathLike[str]) -> float:
    """Write the model to `out`, which must be new, and return its largest difference from Flax."""
    path = as_path(out)
    if path.exists() and not (format == "bundle" and is_vacant(path)):
        raise InputError(f"{out} already exists: choose another --out, or delete it")
    if format == "bundle":
        with tempfile.TemporaryDirectory() as trial:
            write_bundle(model, epath.Path(trial))
            difference = _check(model, read_bundle(trial).apply)
        write_bundle(model, path)
        return difference
    content, runner = {"stablehlo": _stablehlo, "onnx": _onnx}[format](model)
    difference = _check(model, runner)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)
    return difference


def missing_backbone(model: Model, format: Format) -> str | None:
    """What an export cannot contain, if anything."""
    plan = model.architecture
    if plan.backbone == "embeddings":
        return (
            "The backbone is not inside: the input is your own [batch, "
            f"{plan.input_size}] embeddings."
        )
    if plan.backbone != "dlib":
        return None
    if format == "bundle":
        return "dlib's network is not inside: ordcon_jax.load needs dlib and its model files."
    return "dlib's network is not inside: the input is its [batch, 128] face descriptor."


def _stablehlo(model: Model) -> tuple[bytes, Runner]:
    example = _examples(model)
    (batch,) = jax.export.symbolic_shape("batch")
    inputs = jax.ShapeDtypeStruct((batch, *example.shape[1:]), example.dtype)
    exported = jax.export.export(jax.jit(model.forward), platforms=("cpu", "cuda", "tpu"))(inputs)
    content = exported.serialize()
    return bytes(content), jax.export.deserialize(content).call


def _onnx(model: Model) -> tuple[bytes, Runner]:
    try:
        import onnxruntime

        from ordcon_jax.inference.onnx_graph import build_onnx
    except ImportError:
        raise InputError("ONNX export needs ordcon-jax's [onnx] extra: install it") from None
    content = build_onnx(model).SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(inputs: np.ndarray) -> dict[str, Any]:
        values = session.run(names, {session.get_inputs()[0].name: inputs})
        return dict(zip(names, values, strict=True))

    return content, run


def _examples(model: Model) -> np.ndarray:
    count = max(_CHECKED_BATCHES)
    if model.architecture.takes_images:
        drawn = (draw_face(person, age=10 * person) for person in range(count))
        return np.stack([crop_by_eyes(*face, model.framing) for face in drawn])
    typical = model.variables["constants"]["trunk"]["standardise"]
    noise = np.random.default_rng(0).standard_normal((count, model.architecture.input_size))
    return (typical["centre"] + typical["scale"] * noise).astype(np.float32)


def _check(model: Model, runner: Runner) -> float:
    examples = _examples(model)
    expected = model.apply(examples)
    differences = []
    for batch in _CHECKED_BATCHES:
        outputs = runner(examples[:batch])
        for name, values in expected.items():
            scale = max(np.abs(values).max(), 1) if name == "embedding" else 1
            differences.append(np.abs(outputs[name] - values[:batch]).max() / scale)
    largest = float(np.max(differences))
    if not largest <= TOLERANCE:
        raise InputError(
            f"the export differs from the Flax model by {largest:.2g}, so it was not written: "
            "use --format bundle, and report this"
        )
    return largest
