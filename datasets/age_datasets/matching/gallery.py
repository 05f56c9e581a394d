"""The people whom a model can name."""

import contextlib
import functools
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.matching.enrolment import Enrolment, Face, People, Photo
from age_datasets.matching.gallery_file import (
    Contents,
    Members,
    in_order,
    is_gallery,
    read_gallery,
    sole_writer,
    writable,
    write_gallery,
)
from age_datasets.matching.search_threshold import Strangers
from age_datasets.progress import log
from age_datasets.sources.labels import label, person_key
from age_datasets.sources.listing import is_photo
from age_datasets.sources.source import absolute_source
from age_datasets.storage.files import is_remote
from age_datasets.storage.records import checksum
from age_datasets.store.place import GALLERIES, Store

if TYPE_CHECKING:
    from age_datasets.matching.matcher import Matcher, Search


class Index(NamedTuple):
    """A gallery, ready to be searched. `sizes` counts the photos of each of its `people`."""

    people: list[str]
    sizes: np.ndarray
    search: "Search"
    strangers: Strangers


class Gallery:
    """People, by the features of their photos. Make one with a model's `enrol`.

    Spellings of a name that differ in case, spacing or punctuation are one person. Threads may
    share it.

    Attributes:
        skipped: The photos that the last `add` left out, and why.
    """

    _index: Index | None

    def __init__(self, model: "Matcher") -> None:
        self.model, self._lock = model, threading.RLock()
        self.skipped: tuple[Skipped, ...] = ()
        self._hold(Contents({}, None))
        self._in_step_with(None)

    @classmethod
    def open(cls, model: "Matcher", path: str | os.PathLike[str]) -> Self:
        """The gallery in this file, or an empty one that is to be saved there."""
        gallery, file = cls(model), None if is_remote(path) else writable(path)
        if file is None or file.exists():
            gallery._hold(read_gallery(path, model.fingerprint))
        gallery._in_step_with(file)
        return gallery

    @classmethod
    def mirroring(
        cls, model: "Matcher", source: str | os.PathLike[str], person_column: str | None
    ) -> Self:
        """Just the people of this source. The store keeps one file of their features."""
        name = checksum([model.fingerprint, absolute_source(source)])
        path, kept, gallery = Store.at().local / GALLERIES / name, cls(model), cls(model)
        with contextlib.suppress(InputError, OSError):
            kept = cls.open(model, path)
        gallery._faces |= kept._faces
        gallery.add(source, person_column=person_column)
        if gallery._photos() == kept._photos():
            return kept
        with sole_writer(path):
            gallery._write(path)
        return gallery

    @property
    def people(self) -> dict[str, int]:
        """Each name, in order, with its number of photos."""
        with self._lock:
            return {name: len(self._members[name]) for name in sorted(self._members)}

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, person: object) -> bool:
        with self._lock:
            return _identity(label(str(person))) in self._names

    def add(
        self,
        source: "People | Gallery | Any",
        *,
        person: str | None = None,
        person_column: str | None = None,
        aligned: bool = False,
    ) -> Self:
        """Enrol new people, or more photos of known ones. Each photo gives its dominant face.

        A photo that the gallery has is not read again. If this raises, nothing was added.

        Args:
            source: `{name: photos}`, a folder per person, a table, an archive, an .npz of
                embeddings, or another gallery of this model. Without people, each file's name
                stands for one.
            person: Whose they all are. `source` is then any photos.
            person_column: The column or .npz key that names people.
            aligned: The photos are already crops in the model's framing.

        Returns:
            This gallery.
        """
        if person is None and is_gallery(source):
            source = self.open(self.model, source)  # type: ignore[arg-type]
        with self._lock:
            enrolment = Enrolment(self.model, self._faces)
            if isinstance(source, Gallery):
                source.require_model(self.model)
                enrolment.photos = [Photo(name, name, key) for name, key in source._photos()]
                enrolment.faces = source._faces
            else:
                named = source if person is None else {person: source}
                enrolment.read(named, person_column, aligned)
            self._require_own_names(enrolment.photos)
            for name, file, key in enrolment.photos:
                self._put(name or file, key, enrolment.faces.get(key) or self._faces[key])
            self.skipped = tuple(sorted(enrolment.skipped))
        for file, reason in self.skipped[:1]:
            log.warning(f"{len(self.skipped):,} gallery images left out; {file}: {reason}")
        return self

    def remove(self, person: object) -> Self:
        """Forget somebody: their name, their features, and their part in the thresholds.

        Returns:
            This gallery.
        """
        with self._lock:
            if person not in self:
                raise InputError(f"{person} is not in the gallery: check the name")
            self._drop(_identity(label(str(person))))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, whole or not at all.

        The file that it came from, or was last saved to, gets this gallery's changes on top of
        anybody else's since. Another file is replaced only if none of its photos would be lost.
        """
        file = writable(path)
        with self._lock, sole_writer(file):
            if file.exists():
                stored = self.open(self.model, file)
                if file == self._file:
                    self._rebase_on(stored)
                elif stored._photos() - self._photos():
                    raise InputError(
                        f"{path} has photos that this gallery lacks: open it with enrol and change "
                        "that, or delete it"
                    )
            self._write(file)
            self._in_step_with(file)

    def require_model(self, model: "Matcher") -> None:
        if model.fingerprint != self.model.fingerprint:
            raise InputError("this gallery was enrolled by another model: enrol the photos again")

    def index(self) -> Index:
        with self._lock:
            if not self._members:
                raise InputError("the gallery is empty: enrol somebody")
            self._index = self._index or self._indexed()
            return self._index

    def _indexed(self) -> Index:
        people, faces = self.people, [face for *_, face in in_order(self._members)]
        features, sizes = np.array([face.features for face in faces]), np.array([*people.values()])
        search = self.model.search_of(features, sizes)
        strangers = self._strangers or Strangers.among(
            np.repeat(np.arange(len(sizes)), sizes),
            np.array([face.digest for face in faces]),
            lambda rows: search.of_strangers(features[rows]),
            self.model.saturates,
        )
        return Index(list(people), sizes, search, strangers)

    def _write(self, file: Path) -> None:
        strangers = self.index().strangers if self._members else None
        write_gallery(file, self.model.fingerprint, Contents(self._members, strangers))

    def _hold(self, contents: Contents) -> None:
        self._members: Members = contents.members
        self._strangers = contents.strangers
        self._index = None
        for derived in ("_names", "_faces"):
            vars(self).pop(derived, None)

    def _in_step_with(self, file: Path | None) -> None:
        self._file = file
        self._added: set[tuple[str, str]] = set()
        self._removed: set[str] = set()

    def _rebase_on(self, stored: "Gallery") -> None:
        for identity in self._removed & stored._names.keys():
            stored._drop(identity)
        for name, key in sorted(self._added):
            if face := self._members.get(name, {}).get(key):
                stored._put(name, key, face)
        if stored._photos() != self._photos():
            self._hold(Contents(stored._members, stored._strangers))

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        return {_identity(name): name for name in self._members}

    @functools.cached_property
    def _faces(self) -> dict[str, Face]:
        return {key: face for own in self._members.values() for key, face in own.items()}

    def _photos(self) -> set[tuple[str, str]]:
        return {(name, key) for name, own in self._members.items() for key in own}

    def _put(self, name: str, key: str, face: Face) -> None:
        name = self._names.setdefault(_identity(name), name)
        self._added.add((name, key))
        if key not in (own := self._members.setdefault(name, {})):
            own[key] = self._faces[key] = face
            self._index = self._strangers = None

    def _drop(self, identity: str) -> None:
        for key in self._members.pop(self._names.pop(identity)):
            self._faces.pop(key, None)
        self._removed.add(identity)
        self._index = self._strangers = None

    def _require_own_names(self, photos: list[Photo]) -> None:
        """Two folders may each have a 1.jpg, of different people."""
        for person, file, key in photos:
            taken = not person and self._names.get(_identity(file))
            if taken and key not in self._members[taken]:
                raise InputError(
                    f"{file} names nobody, and another photo is enrolled under that name: say "
                    "whose it is with `person`, or keep a folder per person"
                )


def _identity(name: str) -> str:
    """A file's name, where it stands for somebody, has no other spelling."""
    return name if is_photo(name) else person_key(name) or name
