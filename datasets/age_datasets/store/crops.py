"""The crops of a list of photos, and what alignment found in each. They know no labels or paths.

Their folder is named by the photos' content, so every source with those photos shares it.
"""

import contextlib
import dataclasses
import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from age_datasets.errors import Damaged, parsing
from age_datasets.options import Framing
from age_datasets.storage.locks import mark_in_use
from age_datasets.storage.records import parse_npz, unsealed
from age_datasets.store.place import CROPS, Store

FOUND_FILE = "found.bin"  # written last

_FRAMING = re.compile(r"images-(\d+)-([\d.]+)-([\d.]+)-(\w+)-(\w+)\.uint8")
_STANDARD_FILE = "images.uint8"


class Found(NamedTuple):
    """A row for each crop, but for `keys`, `is_kept` and `reasons`.

    Attributes:
        keys: Of every listed photo: a hash of its bytes and of any points that came with it.
        is_kept: Whether each gave a crop.
        reasons: Why each of the others did not.
        points: `[N, 5, 2]`, in the photo. Those that are not known are NaN.
        own_signatures: Of each photo alone.
        signatures: By which it is told from the others here.
    """

    keys: np.ndarray
    is_kept: np.ndarray
    reasons: np.ndarray
    hashes: np.ndarray
    points: np.ndarray
    closeness: np.ndarray
    own_signatures: np.ndarray
    signatures: np.ndarray
    first_copies: np.ndarray


def pixels_file(framing: Framing) -> str:
    if framing == Framing(landmarks=framing.landmarks):
        return _STANDARD_FILE
    place = f"{float(framing.eye_distance)}-{float(framing.eye_height)}"
    return f"images-{framing.size}-{place}-{framing.fill}-{framing.align_by}.uint8"


def is_crops_file(name: str) -> bool:
    """As against what was computed from them."""
    return name in (FOUND_FILE, _STANDARD_FILE) or bool(_FRAMING.fullmatch(name))


@dataclasses.dataclass(frozen=True)
class Crops:
    """`name` is a hash of how the photos were aligned, and then one of their keys."""

    store: Store
    name: str

    @property
    def place(self) -> str:
        return f"{CROPS}/{self.name}"

    @property
    def found_place(self) -> str:
        return f"{self.place}/{FOUND_FILE}"

    @property
    def folder(self) -> Path:
        return self.store.local / self.place

    @property
    def exists(self) -> bool:
        return self.store.has(self.found_place)

    @functools.cached_property
    def found(self) -> Found:
        path = self.store.fetched(self.found_place)
        with self._parsing():
            return Found(**parse_npz(unsealed(path.read_bytes())))

    def pixels(self, framing: Framing) -> np.memmap:
        """Nobody removes them from the store while the map is open."""
        shape = (len(self.found.hashes), framing.size, framing.size, 3)
        path = self.store.fetched(f"{self.place}/{pixels_file(framing)}")
        with self._parsing(), path.open("rb") as file:
            mark_in_use(file)
            return np.memmap(file, np.uint8, "r", shape=shape)

    def pixels_if_any(self, framing: Framing) -> np.memmap | None:
        with contextlib.suppress(Damaged):
            return self.pixels(framing)
        return None

    def other_framings(self, landmarks: Any) -> list[Framing]:
        files = (_FRAMING.fullmatch(Path(name).name) for name in self.store.names_in(self.place))
        parts: list[Any] = [file.groups() for file in files if file]
        return [
            Framing(int(size), float(distance), float(height), landmarks, fill, align_by)
            for size, distance, height, fill, align_by in parts
        ]

    def relatives(self, keys: np.ndarray, framing: Framing) -> Iterator[tuple[Found, np.memmap]]:
        """Other sound crops in this framing, aligned alike, of any of these photos."""
        alike = f"{CROPS}/{self.name.partition('-')[0]}-"
        for place in self.store.names_in(CROPS):
            if place.startswith(alike) and place != self.place:
                other = Crops(self.store, Path(place).name)
                with contextlib.suppress(Damaged):
                    if np.isin(other.found.keys, keys).any():
                        yield other.found, other.pixels(framing)

    def _parsing(self) -> contextlib.AbstractContextManager[None]:
        return parsing(f"the prepared data in {self.folder}", "delete that folder")


def read_row(pixels: Any, row: int) -> np.ndarray:
    """By a plain read: pages of the map would count towards this process's memory."""
    length = math.prod(pixels.shape[1:])
    read = np.fromfile(str(pixels.filename), np.uint8, length, offset=row * length)
    return read.reshape(pixels.shape[1:])
