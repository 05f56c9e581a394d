"""Bringing a source into the store, in any framing, with no work done twice."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from age_datasets.errors import Damaged
from age_datasets.faces import Faces
from age_datasets.options import DataOptions, Framing
from age_datasets.sources.layouts import Entry
from age_datasets.sources.source import Source
from age_datasets.storage.files import PARTIAL_SUFFIX, is_remote
from age_datasets.storage.locks import in_turn, is_in_use
from age_datasets.storage.records import checksum
from age_datasets.store.crops import Crops, pixels_file
from age_datasets.store.index import Index
from age_datasets.store.keys import Keys
from age_datasets.store.place import SOURCES, Store

# Of a source's earlier photos. With fewer left, it may be cut short only for now.
_KEPT_TO_SUPERSEDE = 0.9


def prepared(store: Store, source: Source) -> Index:
    source.recall(store.local / _memo_place(source.origin))
    if not (index := _current(store, source)):
        with _workplace(store, source.origin) as scratch:
            index = _current(store, source) or _prepare(store, source, scratch)
    for crops in () if is_remote(store.root) else _superseded(index):
        is_free = is_in_use(crops.folder / pixels_file(source.options.framing)) is False
        users = [other for other in Index.all_in(store) if other.crops == crops]
        if is_free and {other.origin for other in users} == {index.origin}:
            with contextlib.suppress(OSError):  # somebody else's, or being removed already
                remove(crops)
    return index


def remove(crops: Crops) -> None:
    """With their sources' labels, and all that was computed from them."""
    indexes = Index.all_in(crops.store)
    remaining = {index.origin for index in indexes if index.crops != crops}
    for index in indexes:
        if index.crops == crops:
            crops.store.remove(index.place)
            if index.origin not in remaining:  # a later state of the source still needs them
                crops.store.remove(_keys_place(index.origin))
                crops.store.remove(_memo_place(index.origin))
    crops.store.remove(crops.found_place)
    crops.store.remove(crops.place)


def _current(store: Store, source: Source) -> Index | None:
    wanted = source.origin, source.fingerprint
    own = (index for index in Index.all_in(store) if (index.origin, index.fingerprint) == wanted)
    return next((index for index in own if index.crops.exists), None)


def _prepare(store: Store, source: Source, scratch: Path) -> Index:
    from age_datasets.store import cutting  # it brings the aligner's slow imports

    options = source.options
    with source.opened(scratch / "unpacked") as listing:
        is_unpacked = source.is_archive or source.is_drawn
        keys = Keys(
            listing.entries, None if is_unpacked else store.local / _keys_place(source.origin)
        )
        crops = Crops(store, f"{source.alignment}-{checksum(keys.array.tolist())}")
        if not crops.exists:
            cutting.align(crops, listing, keys.array, options, scratch, keys.check_unchanged)
        index = Index(source.origin, source.fingerprint, crops)
        for earlier in _superseded(index):
            for framing in earlier.other_framings(options.landmarks):
                if crops.pixels_if_any(framing) is None:
                    cutting.cut(crops, framing, scratch, lambda: listing.entries)
    index.write(source.name, listing, options, scratch)
    return index


def _superseded(index: Index) -> Iterator[Crops]:
    """The crops of the source's earlier states, where this one has nearly all their photos."""
    earlier = {i.crops for i in Index.all_in(index.crops.store) if i.origin == index.origin}
    for crops in earlier - {index.crops}:
        with contextlib.suppress(Damaged):
            if np.isin(crops.found.keys, index.crops.found.keys).mean() >= _KEPT_TO_SUPERSEDE:
                yield crops


def _keys_place(origin: str) -> str:
    return f"{SOURCES}/{origin}.keys"


def _memo_place(origin: str) -> str:
    return f"{SOURCES}/{origin}.seen"


@contextlib.contextmanager
def _workplace(store: Store, origin: str) -> Iterator[Path]:
    """An empty folder, which one process at a time has for a source."""
    scratch = store.local / SOURCES / f".{origin}{PARTIAL_SUFFIX}"
    scratch.parent.mkdir(parents=True, exist_ok=True)
    with in_turn(scratch.with_suffix(".lock")):
        shutil.rmtree(scratch, ignore_errors=True)  # a killed preparation's
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Framings:
    """A stored set in any framing. Holding its `standard` crops keeps it in the store."""

    source: str
    options: DataOptions
    index: Index
    standard: np.ndarray

    def __call__(self, faces: Faces, framing: Framing) -> Faces:
        crops = self.index.crops
        images, folder, hashes = self.standard, crops.folder, crops.found.hashes
        if framing != self.options.framing:  # what is computed from its crops is kept apart
            images, folder = self._cut(framing), folder / Path(pixels_file(framing)).stem
            folder.mkdir(exist_ok=True)
        if np.array_equal(faces.exact_hashes, hashes):
            return dataclasses.replace(faces, images=images, framing=framing, folder=folder)
        rows = {name: row for row, name in enumerate(hashes.tolist())}
        some = images[[rows[name] for name in faces.exact_hashes.tolist()]]
        return dataclasses.replace(faces, images=some, framing=framing, folder=None)

    def _cut(self, framing: Framing) -> np.ndarray:
        crops = self.index.crops
        if (images := crops.pixels_if_any(framing)) is not None:
            return images
        from age_datasets.store import cutting

        with _workplace(crops.store, self.index.origin) as scratch, contextlib.ExitStack() as held:

            def listed() -> list[Entry]:
                photos = Source(self.source, self.options).opened(scratch / "unpacked")
                return held.enter_context(photos).entries

            if crops.pixels_if_any(framing) is None:
                cutting.cut(crops, framing, scratch, listed)
        return crops.pixels(framing)
