"""Running an encoder over many inputs."""

import functools

import jax
import numpy as np

from age_datasets.progress import track
from ordcon_jax.models.encoder import Architecture, Encoder, Variables

_CPU_IMAGES = 16
_ACCELERATOR_IMAGES = 128
_EMBEDDINGS = 1024


@functools.partial(jax.jit, static_argnums=0)
def infer(
    architecture: Architecture, variables: Variables, inputs: jax.Array
) -> dict[str, jax.Array]:
    with jax.default_matmul_precision("highest"):
        return Encoder(architecture).apply(variables, inputs, method="infer")  # type: ignore[return-value]


def encode(
    architecture: Architecture,
    variables: Variables,
    inputs: np.ndarray,
    rows: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """The features of `inputs[rows]`, read and computed in batches of one compiled size."""
    rows = np.arange(len(inputs)) if rows is None else rows
    size = _CPU_IMAGES if jax.default_backend() == "cpu" else _ACCELERATOR_IMAGES
    size = size if architecture.takes_images else _EMBEDDINGS
    variables = jax.device_put(variables, jax.local_devices()[0])
    batches = np.resize(rows, (-(-len(rows) // size), size))
    parts = [
        jax.device_get(infer(architecture, variables, np.asarray(inputs[batch])))
        for batch in track(batches, "Encoding", len(batches))
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(rows)], *parts)
