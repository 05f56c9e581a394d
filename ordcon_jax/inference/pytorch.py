"""A model's trunk as the files that timm or transformers loads."""

import dataclasses
import json

import jax
import numpy as np
import safetensors.numpy

from ordcon_jax.inference.flax_models import FlaxModel

WEIGHTS_FILE = "model.safetensors"


def pytorch_files(model: FlaxModel) -> tuple[dict[str, bytes], FlaxModel]:
    """The files by name, and the model with its trunk as they give it."""
    variables = jax.device_get(model.variables)
    own = {kind: tree["trunk"] for kind, tree in variables.items() if "trunk" in tree}
    tensors, config, read = model.trunk.for_pytorch(own)
    # The card goes with a lone file too: its terms hold for the weights.
    about = {"format": "pt", "model_card": model.card, "preprocessing": _preprocessing(model)}
    weights = safetensors.numpy.save(
        {k: np.asarray(a, order="C") for k, a in tensors.items()}, about
    )
    again = read(safetensors.numpy.load(weights))
    variables |= {kind: variables[kind] | {"trunk": tree} for kind, tree in again.items()}
    files = {
        "README.md": model.card.encode(),
        "config.json": json.dumps(config, indent=1).encode(),
        WEIGHTS_FILE: weights,
    }
    return files, dataclasses.replace(model, variables=variables)


def _preprocessing(model: FlaxModel) -> str:
    plan = model.architecture
    framing = model.framing and vars(model.framing)
    return json.dumps({"framing": framing, "input_shape": plan.input_shape, "mirror": plan.mirror})
