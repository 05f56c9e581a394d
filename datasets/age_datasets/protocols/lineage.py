"""What a model has seen, as hashes: enough to recognise it again, and no name or picture."""

import base64
import dataclasses
import hashlib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from age_datasets.errors import require
from age_datasets.faces import Faces
from age_datasets.options import SYNTHETIC
from age_datasets.photos import copies
from age_datasets.sources.labels import person_key
from age_datasets.sources.layouts.named import NAMINGS

PUBLIC_SETS = (*NAMINGS, SYNTHETIC)

_MARK_WORDS = copies.WORDS // 2
_LOWEST_REAL_ID = 1000


@dataclasses.dataclass(frozen=True)
class Seen:
    """Images and people from one source. Each field but the first is sorted words in Base64."""

    dataset: str
    images: str
    people: str
    marks: str = ""

    def __post_init__(self) -> None:
        for text, width in ((self.images, 1), (self.people, 1), (self.marks, _MARK_WORDS)):
            require(len(_unpacked(text)) % width == 0)

    @classmethod
    def of(cls, faces: Faces, rows: np.ndarray) -> "Seen":
        seen = cls.named(faces.dataset, faces.exact_hashes[rows], faces.people[rows].tolist())
        if faces.signatures is None:
            return seen
        marks = copies.marks(faces.signatures[rows, 0])
        return dataclasses.replace(seen, marks=_packed(marks[marks.any(-1)]))

    @classmethod
    def named(cls, dataset: str, hashes: Iterable[str], people: Iterable[str]) -> "Seen":
        images = _packed(_words(hashes))
        return cls(dataset, images, _packed(_salted({*people} - {""}, images)))

    def images_in(self, faces: Faces) -> np.ndarray:
        seen, present = _unpacked(self.images), _words(faces.exact_hashes)
        found = np.isin(present, seen)
        # A set that holds all the originals knows their copies already, and more exactly.
        if self.marks and faces.signatures is not None and not np.isin(seen, present).all():
            known = _unpacked(self.marks).reshape(-1, _MARK_WORDS)
            found |= copies.are_marked(faces.signatures, known)
        return np.isin(faces.digests, faces.digests[found])

    def find_in(self, faces: Faces) -> "Found":
        """A person is known by a photo, or by name.

        Any source may count its people from 1, so such a name is proof only where the two are one
        public set, or share a photo.
        """
        images = self.images_in(faces)
        names, owners = np.unique(faces.people, return_inverse=True)
        by_name = np.isin(_salted(names.tolist(), self.images), _unpacked(self.people))
        is_counter = np.array([_is_counter(name, len(names)) for name in names.tolist()])
        same_kind = self.dataset == faces.dataset
        if images.any() or (same_kind and self.dataset in PUBLIC_SETS):
            is_counter[:] = False
        by_photo = np.isin(np.arange(len(names)), owners[images]) & (names != "")
        people = by_photo | (by_name & ~is_counter)
        is_own = {self.dataset, faces.dataset}.isdisjoint(PUBLIC_SETS)
        return Found(images, people[owners], (by_name & ~people & is_own)[owners])


@dataclasses.dataclass(frozen=True)
class Found:
    """For each row of a set: whether its image was seen, its person, or only that one's number."""

    images: np.ndarray
    people: np.ndarray
    namesakes: np.ndarray


@dataclasses.dataclass(frozen=True)
class Lineage:
    """What a model, and all that it was made from, has learned from or been validated on.

    It is not `complete` if an ancestor was stored without its own.
    """

    learned: tuple[Seen, ...] = ()
    validated: tuple[Seen, ...] = ()
    complete: bool = True

    @classmethod
    def of(cls, faces: Faces, train: np.ndarray, validation: np.ndarray) -> "Lineage":
        return cls((Seen.of(faces, train),), (Seen.of(faces, validation),) * bool(len(validation)))

    @classmethod
    def of_split_file(cls, saved: dict[str, Any], complete: bool) -> "Lineage":
        """From `split.json`, for a model that has none. It lists images in the order of rows."""
        rows, seen = saved["rows"], saved["seen"]
        dataset, hashes, people = seen["dataset"], np.array(seen["digests"], str), seen["people"]
        if len(hashes) == len(rows["train"]):
            return cls((Seen.named(dataset, hashes, people),), (), complete)
        trained = np.isin(np.union1d(rows["train"], rows["validation"]), rows["train"])
        parts = Seen.named(dataset, hashes[trained], ()), Seen.named(dataset, hashes, people)
        return cls(parts[:1], parts[1:], complete)

    def __or__(self, other: "Lineage") -> "Lineage":
        return Lineage(
            tuple(dict.fromkeys(self.learned + other.learned)),
            tuple(dict.fromkeys(self.validated + other.validated)),
            self.complete and other.complete,
        )

    def find_in(self, faces: Faces, *, learned_only: bool = False) -> Found:
        parts = [seen.find_in(faces) for seen in self.learned + self.validated * (not learned_only)]
        none = np.zeros(len(faces), bool)
        images, people, namesakes = (
            np.any([none, *(getattr(part, name) for part in parts)], 0)
            for name in ("images", "people", "namesakes")
        )
        return Found(images, people, namesakes & ~people)


UNKNOWN = Lineage(complete=False)


def _is_counter(name: str, people: int) -> bool:
    number = re.fullmatch(r"\D*(\d{1,18})", person_key(name))
    return number is not None and int(number[1]) < max(_LOWEST_REAL_ID, 2 * people)


def _salted(names: Iterable[str], salt: str) -> np.ndarray:
    """The salt makes one name differ from model to model."""
    key = hashlib.sha256(salt.encode()).digest()
    keys = (person_key(name).encode(errors="surrogatepass") for name in names)
    return _words(hashlib.sha256(key + name).hexdigest() for name in keys)


def _words(hashes: Iterable[str]) -> np.ndarray:
    return np.array([int(text[:16], 16) for text in hashes], np.uint64)


def _packed(words: np.ndarray) -> str:
    return base64.b64encode(np.unique(words, axis=0).astype("<u8").tobytes()).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), "<u8")
