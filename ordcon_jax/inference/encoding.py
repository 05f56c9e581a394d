"""Running an encoder over many inputs."""

import functools
from typing import Any

import jax
import numpy as np

from age_datasets.progress import track
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.models.encoder import Encoder, Features
from ordcon_jax.trunks.base import Variables

_CPU_IMAGES = 16
_ACCELERATOR_IMAGES = 128
_VECTORS = 1024


@functools.partial(jax.jit, static_argnums=0)
def infer(encoder: Encoder, variables: Variables, inputs: jax.Array) -> Any:
    with jax.default_matmul_precision("highest"):
        return encoder.apply(variables, inputs, method="infer")


def encode(
    encoder: Encoder, variables: Variables, inputs: Inputs, rows: np.ndarray | None = None
) -> Features:
    """The features of `inputs[rows]`, read and computed in batches of one compiled size."""
    rows = np.arange(len(inputs)) if rows is None else rows
    size = _CPU_IMAGES if jax.default_backend() == "cpu" else _ACCELERATOR_IMAGES
    size = size if len(encoder.architecture.input_shape) > 1 else _VECTORS
    variables = jax.device_put(variables, jax.local_devices()[0])
    batches = np.resize(rows, (-(-len(rows) // size), size))
    parts = [
        jax.device_get(infer(encoder, variables, inputs[batch]))
        for batch in track(batches, "Encoding", len(batches))
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(rows)], *parts)
