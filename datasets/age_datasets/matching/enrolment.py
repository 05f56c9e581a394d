"""The features of a source's faces, for a gallery. No crop is kept, and none is made twice."""

import dataclasses
import hashlib
import itertools
import os
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from age_datasets.errors import InputError
from age_datasets.faces import Faces, Skipped
from age_datasets.options import DataOptions, Framing
from age_datasets.photos.copies import first_copies
from age_datasets.photos.probes import each_photo
from age_datasets.sources.labels import label
from age_datasets.sources.layouts import Entry, Listing
from age_datasets.sources.layouts.folders import is_container
from age_datasets.sources.layouts.named import LOOSE_NAMING
from age_datasets.sources.listing import is_photo
from age_datasets.sources.source import Source
from age_datasets.store import holds_vectors, open_prepared, prepare

if TYPE_CHECKING:
    from age_datasets.matching.matcher import Matcher

People = Faces | Mapping[Any, Any] | str | os.PathLike[str]

_CROPS_AT_A_TIME = 512
_FEWEST_PEOPLE_OF_A_SET = 10


class Face(NamedTuple):
    """`digest` is shared by the copies of one photo."""

    features: np.ndarray
    digest: str


class Photo(NamedTuple):
    """`key` is a hash of its content. `person` is empty if the source names nobody."""

    person: str
    file: str
    key: str


@dataclasses.dataclass
class Enrolment:
    """One reading of a source.

    Attributes:
        known: The keys of photos whose features are at hand already.
        faces: Those of the others, by key.
    """

    model: "Matcher"
    known: Container[str]
    photos: list[Photo] = dataclasses.field(default_factory=list)
    faces: dict[str, Face] = dataclasses.field(default_factory=dict)
    skipped: list[Skipped] = dataclasses.field(default_factory=list)

    def read(self, source: People, person_column: str | None, aligned: bool) -> None:
        framing = self.model.framing or Framing()
        options = DataOptions(landmarks=framing.landmarks, person_column=person_column)
        if isinstance(source, Mapping):
            self._read_photos(self._named(source), aligned)
        elif isinstance(source, Faces):
            self._read_set(source)
        elif not isinstance(source, str | os.PathLike) or (
            is_photo(os.fspath(source)) and not Path(source).is_dir()
        ):
            raise InputError("these photos name nobody: enrol them with `person`")
        elif holds_vectors(source, options):
            self._read_set(open_prepared(prepare(source, options), source, options))
        else:
            self._read_files(Source(source, options), aligned)
        if not self.photos:
            why = "".join(f"; {file}: {reason}" for file, reason in self.skipped[:1])
            raise InputError(f"there is no usable photo to enrol{why}")

    def _named(self, source: Mapping[Any, Any]) -> Iterator[tuple[str, str, Any]]:
        for name, photos in source.items():
            if not (person := label(str(name))):
                raise InputError(f"{name!r} is no name: give each person one")
            is_given = np.iterable(photos) or isinstance(photos, os.PathLike | Image.Image)
            each = each_photo if self.model.framing else _each_row
            if not (is_given and (listed := [(person, file, one) for file, one in each(photos)])):
                raise InputError(f"{person} has no photos: give some, or leave them out")
            yield from listed

    def _read_photos(self, photos: Iterable[tuple[str, str, Any]], aligned: bool) -> None:
        def crops() -> Iterator[tuple[str, np.ndarray | str]]:
            seen = set()
            for person, file, photo in photos:
                photo = photo.read() if hasattr(photo, "read") else photo
                self.photos.append(Photo(person, file, key := _key(photo)))
                if key not in self.known and key not in seen:
                    seen.add(key)
                    (probe,) = self.model.probes([photo], aligned, every_face=False)
                    yield key, str(probe.error) if probe.crop is None else probe.crop

        self._embed(crops())

    def _read_set(self, faces: Faces) -> None:
        if (faces.people == "").all():
            faces.require_no_doubt()
        keys, digests = faces.exact_hashes.tolist(), faces.digests.tolist()
        self.photos += map(Photo, faces.people.tolist(), faces.files.tolist(), keys)
        self.skipped += faces.skipped
        if new := {key: row for row, key in enumerate(keys) if key not in self.known}:
            features = self.model.features_in(faces, np.array([*new.values()]))
            for (key, row), own in zip(new.items(), features, strict=True):
                self.faces[key] = Face(own, digests[row])

    def _read_files(self, source: Source, aligned: bool) -> None:
        if not (framing := self.model.framing):
            raise InputError("this model was not trained on photos: enrol an .npz of embeddings")
        with (
            tempfile.TemporaryDirectory() as scratch,
            source.opened(Path(scratch) / "unpacked") as listing,
        ):
            entries = _with_sole_person(listing, source.path).entries
            if listing.doubt and not any(entry.person for entry in entries):
                raise InputError(listing.doubt)
            self.skipped += listing.skipped
            if aligned:
                self._read_photos(((one.person, one.file, one.path) for one in entries), aligned)
            else:
                self._read_entries(entries, framing)

    def _read_entries(self, entries: list[Entry], framing: Framing) -> None:
        from age_datasets.photos.alignment import align_all

        keys = [_key(entry.path, entry.points) for entry in entries]
        self.photos += (
            Photo(one.person, one.file, key) for one, key in zip(entries, keys, strict=True)
        )
        new = {key: one for key, one in zip(keys, entries, strict=True) if key not in self.known}
        hashes, signatures = [], []

        def crops() -> Iterator[tuple[str, np.ndarray | str]]:
            for key, result in zip(new, align_all([*new.values()], framing), strict=True):
                if isinstance(result, Skipped):
                    yield key, result.reason
                else:
                    hashes.append(result.hash)
                    signatures.append(result.signature)
                    yield key, result.image

        self._embed(crops())
        if found := list(self.faces):
            firsts = first_copies(np.array(hashes), np.stack(signatures))
            for key, first in zip(found, firsts, strict=True):
                self.faces[key] = self.faces[key]._replace(digest=found[first])

    def _embed(self, crops: Iterator[tuple[str, np.ndarray | str]]) -> None:
        """Each key comes with its crop, or with the reason why it has none."""
        reasons: dict[str, str] = {}
        while batch := dict(itertools.islice(crops, _CROPS_AT_A_TIME)):
            reasons |= {key: why for key, why in batch.items() if isinstance(why, str)}
            if usable := {key: crop for key, crop in batch.items() if key not in reasons}:
                features = self.model.features_of(np.stack([*usable.values()]))
                self.faces |= {k: Face(own, k) for k, own in zip(usable, features, strict=True)}
        self.skipped += (Skipped(f, reasons[key]) for _, f, key in self.photos if key in reasons)
        self.photos = [photo for photo in self.photos if photo.key not in reasons]


def _each_row(rows: Any) -> Iterator[tuple[str, Any]]:
    return ((f"row {place}", row) for place, row in enumerate(np.atleast_2d(rows)) if row.size)


def _key(photo: Any, points: object = None) -> str:
    """Of a file's bytes, so that a known one need not be decoded."""
    try:
        if isinstance(photo, str):
            photo = Path(photo).read_bytes()
        elif not isinstance(photo, bytes | bytearray | memoryview):
            photo = np.asarray(photo).tobytes()
    except (OSError, ValueError):  # decoding it will say why
        photo = ascii(photo).encode()
    return hashlib.sha256(bytes(photo) + np.array(points or []).tobytes()).hexdigest()[:24]


def _with_sole_person(listing: Listing, source: Path) -> Listing:
    """A source's only folder is a person, unless it is an archive's wrapper or plainly no name."""
    folders = {PurePosixPath(entry.file).parent for entry in listing.entries}
    people = {entry.person for entry in listing.entries}
    is_unnamed = listing.dataset == "photos" or (
        listing.dataset == LOOSE_NAMING and len(people) < _FEWEST_PEOPLE_OF_A_SET
    )
    if len(folders) != 1 or not is_unnamed:
        return listing
    name, wrapper = min(folders).name, source.name.partition(".")[0]
    if name in ("", wrapper) or is_container(name):
        return listing
    return listing.with_people([name] * len(listing.entries))
