"""More sources to train on, less all that a split holds out."""

import dataclasses
from collections.abc import Callable, Sequence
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
from ordcon_jax.labels import Label
from ordcon_jax.training.examples import EndToEnd, Examples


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
    def open(cls, data: Data, split: Split, sources: Sequence[str], label: Label) -> "ExtraData":
        """In the framing of `data`."""
        if not sources:
            return cls()
        own, parts, counts = data.faces, [], []
        held = np.union1d(split.validation, split.test)
        held_out, names = Seen.of(own, held), {*map(person_key, own.people[held].tolist())} - {""}
        for source in dict.fromkeys(sources):
            faces = _open_like(data, source)
            found = held_out.find_in(faces)
            # Even a mere serial number counts: that costs a few rows, and a leak the whole test.
            is_held = found.people | [person_key(name) in names for name in faces.people.tolist()]
            is_labelled = ~np.isnan(faces.labels)
            rows = np.flatnonzero(is_labelled & ~found.images & ~is_held)
            if not len(rows):
                cause = "is held out" if is_labelled.any() else f"has no {label.name}"
                raise InputError(f"every row of {source} {cause}: drop it from `extra_data`")
            label.check(faces.labels[rows])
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

    def added_to(self, examples: Examples, inputs_in: Callable[[Faces], Any]) -> Examples:
        if not self.parts:
            return examples
        inputs, labels, people, extra = [examples.inputs], [examples.labels], [examples.groups], []
        for number, (faces, rows) in enumerate(self.parts):
            extra.append(sum(map(len, inputs)) + rows)
            inputs.append(_like(examples, inputs_in(faces), faces))
            labels.append(faces.labels)
            people.append(np.char.add(f"\0{number}/", groups(faces).astype(str)))
        return dataclasses.replace(
            examples,
            inputs=EndToEnd(inputs),
            labels=np.concatenate(labels),
            groups=np.concatenate(people),
            kept_in=(*(examples.kept_in or [None]), *(faces.folder for faces, _ in self.parts)),
            extra=np.concatenate(extra),
            extra_datasets=tuple(faces.dataset for faces, _ in self.parts),
        )


def _open_like(data: Data, source: str) -> Faces:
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
    return opened.framed(data.faces.framing).faces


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
