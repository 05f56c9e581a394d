"""A prepared data set, as arrays."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from age_datasets.errors import InputError
from age_datasets.options import AGE, SYNTHETIC, Framing
from age_datasets.storage.records import checksum

MAX_AGE = 130


class Skipped(NamedTuple):
    """An image that was left out, and why."""

    file: str
    reason: str


@dataclasses.dataclass(frozen=True, eq=False)
class Faces:
    """One row per face. An unknown age is NaN, and unknown text is empty.

    Attributes:
        images: `[N, size, size, 3]` uint8 crops, memory-mapped.
        files: Each image's name in its source.
        digests: A hash that the copies of one image share, resized or mirrored ones too.
        dataset: The kind of source, such as "fgnet".
        embeddings: `[N, d]`, where the source held embeddings or numbers in place of images.
        folder: Where the set is stored, and things computed from it are cached.
        hashes: A hash of each image's exact pixels, where that is not its digest.
        signatures: What `copies` recognises each image by.
        parts: What the source's split column says of each image.
        doubt: Why it cannot be split yet: it names no people, and has a column that could.
        label: The name of what is to be learned.
        values: That label in float64, unless it is age.
        columns: The titles of a table of numbers' inputs.
        closeness: The median distance of the eyes, as a share of their photo's side. 0 if unknown.
        recrop: The store's way to these faces in another framing.
    """

    images: np.ndarray
    ages: np.ndarray
    people: np.ndarray
    files: np.ndarray
    genders: np.ndarray
    ethnicities: np.ndarray
    digests: np.ndarray
    dataset: str
    framing: Framing = dataclasses.field(default_factory=Framing)
    skipped: tuple[Skipped, ...] = ()
    embeddings: np.ndarray | None = None
    folder: Path | None = None
    hashes: np.ndarray | None = None
    signatures: np.ndarray | None = None
    parts: np.ndarray | None = None
    doubt: str = ""
    label: str = AGE
    values: np.ndarray | None = None
    columns: tuple[str, ...] = ()
    closeness: float = 0.0
    recrop: Callable[["Faces", Framing], "Faces"] | None = None

    def __len__(self) -> int:
        return len(self.files)

    def framed(self, framing: Framing) -> "Faces":
        """The same faces in another framing, cut from their photos by the points that are known.

        The crops are made once, and kept in the store. Embeddings stay as they are.
        """
        framing = dataclasses.replace(framing, landmarks=self.framing.landmarks)
        if framing == self.framing or self.embeddings is not None:
            return self
        if not self.recrop:
            raise InputError("these faces have no photos to crop again: open their source instead")
        return self.recrop(self, framing)

    @property
    def synthetic(self) -> bool:
        return self.dataset == SYNTHETIC

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """The label to be learned, in float64. Ages lose what float32 added to their decimals."""
        return self.ages.astype(np.float64).round(5) if self.values is None else self.values

    @property
    def exact_hashes(self) -> np.ndarray:
        return self.digests if self.hashes is None else self.hashes

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        """A hash of each part of the content, wherever the source lies."""
        parts = {
            "files": self.files,
            "images": self.exact_hashes,
            "ages" if self.values is None else "labels": self.labels,
            "people": self.people,
        }
        return {name: checksum(values.tolist()) for name, values in parts.items()}

    def require_no_doubt(self) -> None:
        if self.doubt:
            raise InputError(self.doubt)

    def require_labels(self) -> None:
        cure = "an age column, or names with one clear age, like age23.jpg or age9mo.jpg"
        cure = cure if self.values is None else "a number in every row of that column"
        self._require(np.isnan(self.labels), self.label, cure)

    def require_people(self) -> None:
        self.require_no_doubt()
        self._require(self.people == "", "person", "a person column, or a folder per person")

    def _require(self, missing: np.ndarray, label: str, cure: str) -> None:
        if missing.any():
            raise InputError(
                f"{missing.sum()} of {len(self)} images have no {label}, such as "
                f"{self.files[missing][0]}; this task needs it for every image: use {cure}"
            )
