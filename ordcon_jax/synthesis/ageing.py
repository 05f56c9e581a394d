"""A trained generator in use, and its file."""

import dataclasses
import functools
import hashlib
import io
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from flax import traverse_util
from PIL import Image, ImageDraw

from age_datasets import Faces, Framing, InputError
from age_datasets.errors import parsing, require
from age_datasets.protocols.lineage import Lineage
from age_datasets.storage.formats import Format
from ordcon_jax.inference.batching import in_batches
from ordcon_jax.synthesis.config import framing_of
from ordcon_jax.synthesis.networks import Generator, Reshaper
from ordcon_jax.training.config import Guide
from ordcon_jax.trunks.pixels import resize, window

DESCRIPTION_FILE = "generator.json"

_FADE = 0.06  # of the generator's crop: the rim over which its change fades into a wider one


@dataclasses.dataclass(frozen=True)
class _Description:
    width: int
    image_size: int
    group_ages: tuple[float, ...]
    lineage: Lineage | None = None
    guide: Guide = "critics"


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
    guide: Guide = "critics"

    def __call__(
        self, crop: np.ndarray, age: float, targets: np.ndarray, framing: Framing | None = None
    ) -> np.ndarray:
        """One uint8 crop at each target age; ages are taken to their nearest group.

        Args:
            framing: The crop's, if that may not be the generator's own.
        """
        source, targets = self._shares(np.array(age)), self._shares(targets)
        return np.asarray(_age(self._plan, framing, self.params, crop, source, targets))

    def in_parts(
        self, faces: Faces, rows: np.ndarray, ages: np.ndarray, targets: np.ndarray
    ) -> Iterator[np.ndarray]:
        """The same for many faces, on all devices: `[faces, targets, side, side, 3]` at a time."""

        def read(at: np.ndarray) -> tuple[np.ndarray, ...]:
            return faces.images[rows[at]], self._shares(ages[at]), self._shares(targets[at])

        one = _OneFace(self._plan, faces.framing)
        return in_batches(one, self.params, read, np.arange(len(rows)), 1, "Ageing")

    def _shares(self, ages: np.ndarray) -> np.ndarray:
        groups = np.array(self.group_ages, np.float32)
        return groups[np.abs(ages[..., None] - groups).argmin(-1)] / groups[-1]

    @property
    def _plan(self) -> "_Plan":
        return _Plan(self.width, self.image_size, self.guide)

    @property
    def fingerprint(self) -> str:
        settings = json.dumps([self.image_size, self.group_ages]).encode()
        weights = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(self.params))
        return hashlib.sha256(settings + weights).hexdigest()[:16]

    def write(self, folder: epath.Path) -> None:
        description = _Description(
            self.width, self.image_size, self.group_ages, self.lineage, self.guide
        )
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
            _age.eval_shape(ager._plan, None, params, crop, share[0], share)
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


class _Plan(NamedTuple):
    width: int
    side: int
    guide: Guide

    def change(self, params: Any, faces: jax.Array, source: jax.Array, target: jax.Array) -> Any:
        variables = {"params": params}
        if self.guide == "sface":
            aged: Any = Reshaper(self.width, self.side).apply(variables, faces, source, target)
            return aged - faces
        small = resize(faces, self.side, self.side)
        change: Any = Generator(self.width).apply(variables, small, source, target)
        return resize(change, *faces.shape[1:3])


@dataclasses.dataclass(frozen=True)
class _OneFace:
    plan: _Plan
    framing: Framing

    def __call__(self, params: Any, batch: tuple[jax.Array, ...]) -> jax.Array:
        return _age(self.plan, self.framing, params, *(column[0] for column in batch))[None]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _age(
    plan: _Plan,
    framing: Framing | None,
    params: Any,
    crop: jax.Array,
    source: jax.Array,
    targets: jax.Array,
) -> jax.Array:
    def change(face: jax.Array) -> Any:
        faces = jnp.repeat(face, len(targets), axis=0)
        return plan.change(params, faces, jnp.full_like(targets, source), targets)

    face, own = crop[None] / 127.5 - 1, framing_of(plan.guide)
    if framing is None or framing.landmarks == "none" or framing.marks[:3] == own.marks[:3]:
        aged = face + change(face)
    else:  # only the change is resampled, so the face keeps its detail and its surroundings
        places = (jnp.arange(own.size) + 0.5) / own.size
        rim = jnp.clip((jnp.minimum(places, 1 - places) - 1 / own.size) / _FADE, 0, 1)
        faded = change(_reframed(face, framing, own)) * jnp.outer(rim, rim)[None, :, :, None]
        aged = face + _reframed(faded, own, framing)
    return jnp.clip((aged + 1) * 127.5, 0, 255).round().astype(jnp.uint8)


def _reframed(images: jax.Array, old: Framing, new: Framing) -> jax.Array:
    span = old.eye_distance / new.eye_distance
    return window(images, new.size, span, old.eye_height + span * (0.5 - new.eye_height), 0.5)
