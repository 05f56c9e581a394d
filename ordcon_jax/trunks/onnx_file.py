"""The user's own face model as an ONNX file: frozen, under an adapter, and run by ONNX Runtime."""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Any, Self

import numpy as np

from age_datasets import Faces, Framing, InputError
from age_datasets.errors import parsing
from age_datasets.onnx_models import open_session
from age_datasets.progress import track
from age_datasets.results import Json
from age_datasets.storage.files import local_path
from age_datasets.storage.formats import Arrays
from age_datasets.storage.records import cached_array
from ordcon_jax.trunks.adapter import AdapterTrunk
from ordcon_jax.trunks.base import ARCFACE_CROPPING, Asked

_BATCH = 16
_USUAL_MEAN = _USUAL_STD = 127.5  # ArcFace's
_ARITHMETIC = ("Sub", "Add", "Mul", "Div")
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


@dataclasses.dataclass(frozen=True, eq=False)
class OnnxTrunk(AdapterTrunk):
    """`arrays` holds the "graph" as bytes, and how pixels are prepared for it."""

    arrays: Arrays = dataclasses.field(default_factory=dict, repr=False)

    takes = "images"

    @property
    def own_arrays(self) -> Arrays:
        return self.arrays

    def with_arrays(self, arrays: Arrays) -> Self:
        return dataclasses.replace(self, arrays=arrays)

    @property
    def terms(self) -> tuple[str, ...]:
        return ("Your ONNX model, which its bundles contain: that model's own terms.",)

    def cropping(self, asked: Asked) -> Json:
        return ARCFACE_CROPPING | ({"crop_size": side} if (side := self._side) else {})

    def extract(
        self, inputs: Any, framing: Framing | None, kept_in: Path | None = None
    ) -> np.ndarray:
        if self._side and inputs.shape[1:3] != (self._side,) * 2:
            raise InputError(
                f"this ONNX model takes crops of {self._side} px: use `crop_size={self._side}`"
            )
        compute = functools.partial(self._features, inputs)
        if not kept_in:
            return compute()
        digest = hashlib.sha256(b"".join(self.arrays[k].tobytes() for k in sorted(self.arrays)))
        return cached_array(kept_in.with_suffix(f".onnx-{digest.hexdigest()[:16]}.npy"), compute)

    def inputs_in(self, faces: Faces) -> np.ndarray:
        images = super().inputs_in(faces)
        return self.extract(images, faces.framing, faces.folder and faces.folder / "features")

    def missing_from_export(self, format: str) -> str | None:
        if format == "bundle":
            return None
        if format == "onnx":
            return "Its graph takes your ONNX model's features; ordcon_jax.load runs both."
        return "Your ONNX model is not inside: the input is its features."

    @functools.cached_property
    def _session(self) -> Any:
        if not self.arrays:
            raise InputError('give the ONNX model\'s file, as `backbone="model.onnx"`')
        with parsing("the ONNX model", "check that ONNX Runtime opens it"):
            return open_session(self.arrays["graph"].tobytes())

    @functools.cached_property
    def _input(self) -> Any:
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in _TYPES else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or len(_fixed_sides(shape)) > 1:
            found = ", ".join(f"{one.type} {one.shape}" for one in inputs)
            raise InputError(f"an ONNX trunk must take one batch of square RGB images, not {found}")
        return inputs[0]

    @property
    def _side(self) -> int | None:
        return next(iter(_fixed_sides(self._input.shape)), None)

    def _features(self, crops: Any) -> np.ndarray:
        rows, size = np.arange(len(crops)), self._input.shape[0]
        batches = np.array_split(rows, -(-len(rows) // _BATCH))
        if isinstance(size, int):
            batches = list(np.resize(rows, (-(-len(rows) // size), size)))
        steps = (1, -1) if self.arrays["mirror"] else (1,)
        parts = [
            np.mean([self._run(crops[batch][:, :, ::step]) for step in steps], 0)
            for batch in track(batches, "Describing", len(batches))
        ]
        return np.concatenate(parts)[: len(rows)]

    def _run(self, crops: np.ndarray) -> np.ndarray:
        given, arrays = self._input, self.arrays
        pixels = ((crops - arrays["mean"]) / arrays["std"])[..., arrays["channels"]]
        pixels = np.moveaxis(pixels, 3, 1) if given.shape[1] == 3 else pixels
        with parsing("the ONNX model", "check that it turns such images into features"):
            features = self._session.run(None, {given.name: pixels.astype(_TYPES[given.type])})[0]
            return features.reshape(len(crops), -1).astype(np.float32)


def _fixed_sides(shape: list[Any]) -> set[int]:
    return {side for side in (shape[2:] if shape[1] == 3 else shape[1:3]) if isinstance(side, int)}


def read_onnx(
    file: str, mean: tuple[float, ...], std: tuple[float, ...], order: str, mirror: bool
) -> OnnxTrunk:
    """An empty `mean` or `std` is ArcFace's, unless the graph scales its pixels itself."""
    if not (path := local_path(file)).is_file():
        raise InputError(f"{file} does not exist: check the path")
    status = path.stat()
    return _trunk(path, mean, std, order, mirror, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=1)  # each resolving of a config asks, and a session is slow to build
def _trunk(
    path: Path, mean: tuple[float, ...], std: tuple[float, ...], order: str, mirror: bool, *_: int
) -> OnnxTrunk:
    graph, scales_itself = _graph(path)
    usual = (0, 1) if scales_itself else (_USUAL_MEAN, _USUAL_STD)
    arrays = {
        "graph": graph,
        "mean": np.resize(np.float32(mean or usual[0]), 3),  # type: ignore[arg-type]
        "std": np.resize(np.float32(std or usual[1]), 3),  # type: ignore[arg-type]
        "channels": np.array(["rgb".index(colour) for colour in order]),
        "mirror": np.array(mirror),
    }
    return ONNX.with_arrays(arrays)


def _graph(path: Path) -> tuple[np.ndarray, bool]:
    """Its bytes, and whether it takes raw pixels."""
    import onnx

    with parsing(path, "check that it is an ONNX model"):
        model = onnx.load(path)
        # Older converters list the weights as inputs too, which ONNX Runtime then may ask for.
        weights = {tensor.name for tensor in model.graph.initializer}
        used = {name for node in model.graph.node for name in node.input} - weights
        inputs = [one for one in model.graph.input if one.name in used]
        if model.ir_version >= 4:  # before that, it had to
            del model.graph.input[:]
            model.graph.input.extend(inputs)
        name, is_bytes = inputs[0].name, inputs[0].type.tensor_type.elem_type == 2
        for node in model.graph.node:
            if name in node.input and node.op_type in ("Transpose", "Cast", "Identity"):
                name = node.output[0]
        scales = any(name in n.input and n.op_type in _ARITHMETIC for n in model.graph.node)
        return np.frombuffer(model.SerializeToString(), np.uint8), is_bytes or scales


ONNX = OnnxTrunk("onnx")
