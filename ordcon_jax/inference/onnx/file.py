"""An ONNX export's metadata: all that a model needs beside its graph, and a seal."""

import base64
import dataclasses
import hashlib
import json
from typing import Any, Literal

import safetensors.numpy

from age_datasets import Framing
from age_datasets.errors import Damaged, parsing
from age_datasets.matching.thresholds import Threshold
from age_datasets.onnx_models import open_session
from age_datasets.storage.formats import Arrays, Format
from ordcon_jax.inference.details import Details
from ordcon_jax.inference.intake import Intake
from ordcon_jax.labels import Label, Scale
from ordcon_jax.trunks.base import Architecture, Takes

_CARD, _ARRAYS, _SEAL = "model_card", "trunk_arrays", "sha256"
_UNSEALED = "0" * 64


@dataclasses.dataclass(frozen=True)
class Calibration:
    """The graph holds the interval of this coverage."""

    coverage: float
    scale: Scale
    grades: tuple[float, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Header:
    """Each field is one key of the metadata, in JSON.

    Attributes:
        takes: What users give the trunk.
        is_adapter: The graph takes the features of a frozen network that is outside it.
        fingerprint: That of the identity model, whose galleries it shares.
    """

    task: Literal["ordered", "identity"]
    label: Label
    preprocessing: Framing | None
    architecture: Architecture
    takes: Takes
    is_adapter: bool
    intake: Intake
    details: Details
    calibration: Calibration | None = None
    threshold: Threshold | None = None
    fingerprint: str | None = None


EXPORT = Format(Header)


def sealed_export(proto: Any, header: Header, card: str, trunk_arrays: Arrays) -> bytes:
    """The file ends with the hash of all before it, so it is checked before anything parses it."""
    from onnx import helper

    metadata = {key: json.dumps(value) for key, value in EXPORT.pack(header).items()}
    arrays = base64.b64encode(safetensors.numpy.save(trunk_arrays)).decode()
    helper.set_model_props(proto, metadata | {_CARD: card, _ARRAYS: arrays, _SEAL: _UNSEALED})
    content = proto.SerializeToString().removesuffix(_UNSEALED.encode())
    return content + hashlib.sha256(content).hexdigest().encode()


def open_export(content: bytes, path: object) -> tuple[Any, Header, str, Arrays]:
    """A session of its graph, and what `sealed_export` was given."""
    body, seal = memoryview(content)[: -len(_UNSEALED)], content[-len(_UNSEALED) :]
    if hashlib.sha256(body).hexdigest().encode() != seal:
        raise Damaged(
            f"{path} is damaged, was edited, or is no ONNX export that describes itself: write it "
            "again with ordcon export"
        )
    with parsing(path, "upgrade onnxruntime, or export it again"):
        session = open_session(content, threads=1)
        metadata = session.get_modelmeta().custom_metadata_map
        card, arrays, _ = map(metadata.pop, (_CARD, _ARRAYS, _SEAL))
        saved = {key: json.loads(text) for key, text in metadata.items()}
        header, arrays = EXPORT.unpack(
            saved, safetensors.numpy.load(base64.b64decode(arrays)), path
        )
    return session, header, card, arrays
