"""A stored set's crops in any framing. They are cut from its photos, by the points it knows."""

import dataclasses
import os
import tempfile
from pathlib import Path

import filelock
import numpy as np

from age_datasets.errors import InputError, parsing
from age_datasets.faces import Faces
from age_datasets.options import DataOptions, Framing
from age_datasets.results import as_json
from age_datasets.sources.source import Source
from age_datasets.storage.buckets import BucketPath
from age_datasets.storage.files import as_path
from age_datasets.storage.records import checksum, unsealed
from age_datasets.store.arrays import FOUND, POINTS_FILE, read_arrays


@dataclasses.dataclass(frozen=True)
class Framings:
    """`location` is the set's place in the store, and `folder` that or its copy on this host."""

    source: str
    options: DataOptions
    location: str
    folder: Path

    def __call__(self, faces: Faces, framing: Framing) -> Faces:
        stored = read_arrays(self.folder)
        crops, folder = stored.images, self.folder
        if framing != stored.framing:  # what is computed from its crops is kept apart
            crops, folder = self._crops(stored, framing), folder / checksum(as_json(framing))
            folder.mkdir(exist_ok=True)
        if np.array_equal(faces.exact_hashes, stored.exact_hashes):
            return dataclasses.replace(faces, images=crops, framing=framing, folder=folder)
        rows = {name: row for row, name in enumerate(stored.exact_hashes.tolist())}
        some = crops[[rows[name] for name in faces.exact_hashes.tolist()]]
        return dataclasses.replace(faces, images=some, framing=framing, folder=None)

    def _crops(self, stored: Faces, framing: Framing) -> np.ndarray:
        shape = (len(stored), framing.size, framing.size, 3)
        path = self.folder / f"images-{checksum(as_json(framing))}.uint8"
        with filelock.FileLock(self.folder / ".lock"):
            if not path.exists() or path.stat().st_size != np.prod(shape):
                self._fetch_or_cut(stored, framing, path)
        return np.memmap(path, np.uint8, "r", shape=shape)

    def _fetch_or_cut(self, stored: Faces, framing: Framing, path: Path) -> None:
        partial, shared = path.with_suffix(".partial"), as_path(self.location) / path.name
        if isinstance(shared, BucketPath) and shared.exists():
            shared.download(partial)
        else:
            self._cut(stored, framing, partial)
            if isinstance(shared, BucketPath):
                shared.upload(partial)
        partial.replace(path)

    def _cut(self, stored: Faces, framing: Framing, path: Path) -> None:
        from age_datasets.photos.alignment import crop_again

        with parsing(f"the prepared data in {self.folder}", "delete that folder"):
            found = np.frombuffer(unsealed((self.folder / POINTS_FILE).read_bytes()), FOUND)
        source = Source(self.source, self.options)
        changed = InputError(f"{self.source} has changed since it was opened: run this again")
        with (
            tempfile.TemporaryDirectory(dir=self.folder) as scratch,
            source.opened(Path(scratch) / "unpacked") as listing,
            path.open("wb") as pixels,
        ):
            if found["entry"].max() >= len(listing.entries):
                raise changed
            entries = [listing.entries[place] for place in found["entry"]]
            results = crop_again(entries, found["points"], framing)
            for (crop, photo), known in zip(results, stored.exact_hashes, strict=True):
                if photo != known:
                    raise changed
                pixels.write(crop.tobytes())
            os.fsync(pixels.fileno())
