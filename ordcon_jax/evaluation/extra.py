"""More sources to train on, less all that a split holds out."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from age_datasets import DataOptions, Faces, InputError
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import Lineage, Seen
from age_datasets.protocols.split import groups
from age_datasets.sources.labels import person_key
from age_datasets.storage.records import checksum
from ordcon_jax.evaluation.data import Data
from ordcon_jax.inference.intake import Intake
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.presets import Recipe


@dataclasses.dataclass(frozen=True)
class ExtraCount:
    """The rows of all extra sources: those trained on, and those left out for each reason."""

    rows: int
    held_out_copies: int
    held_out_people: int
    unusable: int


@dataclasses.dataclass(frozen=True, eq=False)
class ExtraData:
    """Each source, and the rows of it that may be trained on."""

    parts: tuple[tuple[Faces, np.ndarray], ...] = ()
    count: ExtraCount | None = None

    @classmethod
    def open(cls, data: Data, split: Split, recipe: Recipe) -> "ExtraData":
        if not recipe.config.extra.extra_data:
            return cls()
        own, parts, counts = data.faces, [], []
        held = np.union1d(split.validation, split.test)
        held_out, names = Seen.of(own, held), {*map(person_key, own.people[held].tolist())} - {""}
        for source in dict.fromkeys(recipe.config.extra.extra_data):
            faces = _open_like(data, source, recipe)
            found = held_out.find_in(faces)
            # Even a mere serial number counts: that costs a few rows, and a leak the whole test.
            is_held = found.people | [person_key(name) in names for name in faces.people.tolist()]
            is_labelled = ~np.isnan(faces.labels)
            rows = np.flatnonzero(is_labelled & ~found.images & ~is_held)
            if not len(rows):
                cause = "is held out" if is_labelled.any() else f"has no {recipe.label.name}"
                raise InputError(f"every row of {source} {cause}: drop it from `extra_data`")
            recipe.label.check(faces.labels[rows])
            parts.append((faces, rows))
            copies, people = found.images.sum(), (is_held & ~found.images).sum()
            unusable = len(faces) - len(rows) - copies - people + len(faces.skipped)
            counts.append((len(rows), copies, people, unusable))
        return cls(tuple(parts), ExtraCount(*np.sum(counts, 0).tolist()))

    @property
    def fingerprints(self) -> dict[str, str]:
        contents = [[faces.fingerprints, rows.tolist()] for faces, rows in self.parts]
        return {"extra data": checksum(contents)} if self.parts else {}

    @property
    def lineage(self) -> Lineage:
        return Lineage(tuple(Seen.of(faces, rows) for faces, rows in self.parts))

    def added_to(self, examples: Examples, recipe: Recipe) -> Examples:
        if not self.parts:
            return examples
        inputs, labels, people, extra = [examples.inputs], [examples.labels], [examples.groups], []
        for number, (faces, rows) in enumerate(self.parts):
            extra.append(sum(map(len, inputs)) + rows)
            inputs.append(_like(examples, recipe.trunk.inputs_in(faces), faces))
            labels.append(faces.labels)
            people.append(np.char.add(f"\0{number}/", groups(faces).astype(str)))
        return dataclasses.replace(
            examples,
            inputs=_EndToEnd(inputs),
            labels=np.concatenate(labels),
            groups=np.concatenate(people),
            kept_in=None,
            extra=np.concatenate(extra),
            extra_datasets=tuple(faces.dataset for faces, _ in self.parts),
        )


def _open_like(data: Data, source: str, recipe: Recipe) -> Faces:
    """With the main source's label and alignment, and its columns' meanings where they fit."""
    own = data.options
    options = DataOptions(landmarks=own.landmarks, label=own.label)
    try:
        stated: Any = {"person_column": own.person_column, "drop_columns": own.drop_columns}
        opened = Data.open(source, dataclasses.replace(options, **stated))
    except InputError:
        opened = Data.open(source, options)
    if opened.faces.doubt:
        raise InputError(
            f"{source} has a column, a key or folders that could name people, some of whom may be "
            "held out: title that column or key person, or remove it"
        )
    if (opened.faces.embeddings is None) != (data.faces.embeddings is None):
        raise InputError(f"{source} and {data.source} must both hold photos, or both numbers")
    return opened.framed(recipe.config.framing).faces


def _like(examples: Examples, inputs: Any, faces: Faces) -> Any:
    shape = examples.inputs.shape[1:]
    places = Intake(shape, "float32", examples.columns).places_of(faces.columns)
    inputs = inputs if places is None else inputs[:, places]
    if inputs.shape[1:] != shape:
        raise InputError(
            f"`extra_data` has rows of shape {list(inputs.shape[1:])}, and the main source "
            f"{list(shape)}: give both the same inputs"
        )
    return inputs


class _EndToEnd:
    """Arrays joined along their rows, without reading them."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._arrays, self._starts = arrays, np.cumsum([0, *map(len, arrays)])
        self.shape = (int(self._starts[-1]), *arrays[0].shape[1:])
        self.dtype = np.result_type(*(array.dtype for array in arrays))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        read = np.empty((*rows.shape, *self.shape[1:]), self.dtype)
        for array, start in zip(self._arrays, self._starts, strict=False):
            inside = (start <= rows) & (rows < start + len(array))
            read[inside] = array[rows[inside] - start]
        return read
