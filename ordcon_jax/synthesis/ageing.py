"""A trained generator in use, and its file."""

import dataclasses
import functools
import hashlib
import io
import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from flax import traverse_util
from PIL import Image, ImageDraw

from age_datasets import InputError
from age_datasets.errors import parsing, require
from age_datasets.protocols.lineage import Lineage
from age_datasets.storage.formats import Format
from ordcon_jax.synthesis.networks import Generator
from ordcon_jax.trunks.pixels import resize

DESCRIPTION_FILE = "generator.json"


@dataclasses.dataclass(frozen=True)
class _Description:
    width: int
    image_size: int
    group_ages: tuple[float, ...]
    lineage: Lineage | None = None


# Format 2 is format 1 with a checksum.
_GENERATOR = Format(_Description, (lambda saved, arrays: (saved, arrays),))


@dataclasses.dataclass(frozen=True, eq=False)
class Ager:
    """Takes crops to other ages."""

    params: dict[str, Any]
    width: int
    image_size: int
    group_ages: tuple[float, ...]
    lineage: Lineage | None = None

    def __call__(self, crop: np.ndarray, age: float, targets: np.ndarray) -> np.ndarray:
        """One uint8 crop at each target age; ages are taken to their nearest group."""
        groups = np.array(self.group_ages, np.float32)
        nearest = np.abs(np.append(targets, age)[:, None] - groups[None, :]).argmin(-1)
        shares = groups[nearest] / groups[-1]
        return np.asarray(
            _age(self.width, self.image_size, self.params, crop, shares[-1], shares[:-1])
        )

    @property
    def fingerprint(self) -> str:
        settings = json.dumps([self.image_size, self.group_ages]).encode()
        weights = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(self.params))
        return hashlib.sha256(settings + weights).hexdigest()[:16]

    def write(self, folder: epath.Path) -> None:
        description = _Description(self.width, self.image_size, self.group_ages, self.lineage)
        arrays = traverse_util.flatten_dict(self.params, sep="/")
        _GENERATOR.write_with_arrays(folder / DESCRIPTION_FILE, description, arrays)

    @classmethod
    def read(cls, folder: epath.Path) -> "Ager":
        if not (folder / DESCRIPTION_FILE).exists():
            raise InputError(f"{folder} holds no finished generator: run ordcon synthesize first")
        description, arrays = _GENERATOR.read_with_arrays(folder / DESCRIPTION_FILE)
        with parsing(f"the generator in {folder}", "run its ordcon synthesize again"):
            params = traverse_util.unflatten_dict(arrays, sep="/")
            ager = cls(params, **vars(description))
            require(
                ager.image_size % 16 == 0 and ager.image_size <= 2**10 and ager.group_ages[-1] > 0
            )
            crop, share = np.zeros((ager.image_size,) * 2 + (3,), np.uint8), np.ones(1, np.float32)
            _age.eval_shape(ager.width, ager.image_size, params, crop, share[0], share)
        return ager

    def strips(self, crops: np.ndarray, ages: np.ndarray) -> bytes:
        """A PNG with a row per face: the original, then the face in each age group."""
        targets, side = np.array(self.group_ages), crops.shape[1]
        rows = [
            np.hstack([crop, *self(crop, age, targets)])
            for crop, age in zip(crops, ages, strict=True)
        ]
        picture = Image.fromarray(np.vstack(rows))
        for row, age in enumerate(ages):
            for column, label in enumerate([f"real, {age:g}", *(f"{t:.0f}" for t in targets)]):
                corner = (column * side + 3, row * side + 1)
                ImageDraw.Draw(picture).text(
                    corner, label, font_size=14, stroke_width=1, stroke_fill=0
                )
        content = io.BytesIO()
        picture.save(content, "PNG")
        return content.getvalue()


@functools.partial(jax.jit, static_argnums=(0, 1))
def _age(
    width: int, size: int, params: Any, crop: jax.Array, source: jax.Array, targets: jax.Array
) -> jax.Array:
    face = crop[None] / 127.5 - 1
    small = jnp.repeat(resize(face, size, size), len(targets), axis=0)
    change: Any = Generator(width).apply(
        {"params": params}, small, jnp.full_like(targets, source), targets
    )
    return (
        jnp.clip((face + resize(change, *crop.shape[:2]) + 1) * 127.5, 0, 255)
        .round()
        .astype(jnp.uint8)
    )
