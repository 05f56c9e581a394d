"""Running an encoder over many inputs."""

import functools
from typing import Any

import jax
import numpy as np

from age_datasets.progress import track
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.models.encoder import Encoder
from ordcon_jax.trunks.base import Variables

_CPU_IMAGES = 16
_ACCELERATOR_IMAGES = 128
_VECTORS = 1024


@functools.partial(jax.jit, static_argnums=(0, 3))
def infer(encoder: Encoder, variables: Variables, inputs: jax.Array, method: str = "infer") -> Any:
    with jax.default_matmul_precision("highest"):
        return encoder.apply(variables, inputs, method=method)


def encode(
    encoder: Encoder,
    variables: Variables,
    inputs: Inputs,
    rows: np.ndarray | None = None,
    method: str = "infer",
) -> Any:
    """What that method of the encoder gives for `inputs[rows]`, in batches of one compiled size."""
    rows = np.arange(len(inputs)) if rows is None else rows
    size = _CPU_IMAGES if jax.default_backend() == "cpu" else _ACCELERATOR_IMAGES
    size = size if len(encoder.architecture.input_shape) > 1 else _VECTORS
    variables = jax.device_put(variables, jax.local_devices()[0])
    batches = np.resize(rows, (-(-len(rows) // size), size))
    parts = [
        jax.device_get(infer(encoder, variables, inputs[batch], method))
        for batch in track(batches, "Encoding", len(batches))
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(rows)], *parts)
