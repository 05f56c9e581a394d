"""dlib's face descriptor, frozen, under an adapter."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from age_datasets import Faces, Framing, InputError
from age_datasets.photos.descriptors import describe, stored_descriptors
from age_datasets.storage.records import cached_array
from ordcon_jax.trunks.adapter import AdapterTrunk


@dataclasses.dataclass(frozen=True, eq=False)
class DlibTrunk(AdapterTrunk):
    takes = "images"

    @property
    def terms(self) -> tuple[str, ...]:
        return ("dlib's face descriptor: public domain.",)

    def extract(
        self, inputs: Any, framing: Framing | None, kept_in: Path | None = None
    ) -> np.ndarray:
        if (side := inputs.shape[1]) != inputs.shape[2] or (framing and side != framing.size):
            raise InputError("dlib takes square, aligned crops of the size that it was trained on")
        compute = functools.partial(describe, inputs, framing or Framing(size=side))
        return cached_array(kept_in.with_suffix(".dlib.npy"), compute) if kept_in else compute()

    def inputs_in(self, faces: Faces) -> np.ndarray:
        super().inputs_in(faces)
        return stored_descriptors(faces)

    def missing_from_export(self, format: str) -> str | None:
        if format == "bundle":
            return "dlib's network is not inside: ordcon_jax.load needs dlib and its model files."
        return "dlib's network is not inside: the input is its [batch, 128] face descriptor."


DLIB = DlibTrunk("dlib")
