"""Running an encoder over many inputs."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from ordcon_jax.inference.batching import assembled, compiled, in_batches, in_order
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.models.encoder import Encoder
from ordcon_jax.trunks.base import Variables

_CPU_IMAGES = 16
_ACCELERATOR_IMAGES = 128
_VECTORS = 1024
_FEW = 2  # a photo or a pair has a program of its own, and is not padded to a batch


@dataclasses.dataclass(frozen=True)
class _Method:
    encoder: Encoder
    name: str

    def __call__(self, variables: Variables, inputs: jax.Array) -> Any:
        with jax.default_matmul_precision("highest"):
            return self.encoder.apply(variables, inputs, method=self.name)


def infer(encoder: Encoder, variables: Variables, inputs: jax.Array) -> Any:
    return compiled(_Method(encoder, "infer"), None, variables, inputs)


def rows_at_a_time(encoder: Encoder) -> int:
    """On each device. Sets of every size then share one compiled program."""
    if len(encoder.architecture.input_shape) == 1:
        return _VECTORS
    return _CPU_IMAGES if jax.default_backend() == "cpu" else _ACCELERATOR_IMAGES


def encoded_parts(
    encoder: Encoder, variables: Variables, inputs: Inputs, rows: np.ndarray, method: str = "infer"
) -> Iterator[Any]:
    """What that method of the encoder gives for `inputs[rows]`."""
    size = _FEW if len(rows) <= _FEW else rows_at_a_time(encoder)
    return in_batches(
        _Method(encoder, method), variables, inputs.__getitem__, rows, size, "Encoding"
    )


def encode(
    encoder: Encoder, variables: Variables, inputs: Inputs, rows: np.ndarray | None = None
) -> Any:
    rows = np.arange(len(inputs)) if rows is None else rows
    return assembled(in_order(encoded_parts(encoder, variables, inputs, rows)), len(rows))
