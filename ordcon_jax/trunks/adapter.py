"""A small adapter on the embeddings of a frozen network.

ONNX exports use these trunks too, so JAX is imported only to build or start one.
"""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np

from age_datasets.results import Json
from ordcon_jax.trunks.base import Architecture, Asked, Sample, Takes, Trunk, Variables

_RECIPES: dict[str, Json] = {
    "ordered": {
        "adapter_width": 256,
        "batch_size": 128,
        "pretrain_steps": 300,
        "finetune_batch_size": 128,
        "validations": 5,
    },
    "identity": {
        "batch_size": 256,
        "photos_per_person": 8,
        "pretrain_steps": 100,
        "learning_rate": 0.001,
        "identity_temperature": 0.2,
        "age_weight": 0.3,
        "centre_features": False,  # its inputs are centred
        "person_jitter": 1.5,
        "finetune_batch_size": 128,
        "finetune_steps": 20,
        "validations": 2,
    },
}


@dataclasses.dataclass(frozen=True, eq=False)
class AdapterTrunk(Trunk):
    takes: ClassVar[Takes] = "vectors"
    is_adapter = True

    def build(self, plan: Architecture, axis_name: str | None, dtype: Any) -> Any:
        from ordcon_jax.trunks.layers.adapter import Adapter

        return Adapter(plan.adapter_width)

    def recipe(self, asked: Asked) -> Json:
        return _RECIPES[asked.task]

    def start(self, random: Variables, weights: str, sample: Sample) -> Variables:
        from ordcon_jax.trunks.layers.standardise import standardisation

        embeddings = sample()
        constants = standardisation(embeddings, math.sqrt(embeddings.shape[1]))
        return random | {"constants": {"standardise": constants}}

    def is_placeholder(self, rows: np.ndarray) -> np.ndarray:
        return np.count_nonzero(rows.reshape(len(rows), -1), axis=1) == 0

    def typical(self, variables: Variables, noise: np.ndarray) -> np.ndarray:
        constants = variables["constants"]["trunk"]["standardise"]
        return constants["centre"] + constants["scale"] * noise

    def missing_from_export(self, format: str) -> str | None:
        return "The backbone is not inside: the input is your own embeddings."


EMBEDDINGS = AdapterTrunk("embeddings")
