"""What the store holds, and removing some of it. Other data sets in its folder are not ours."""

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from etils import epath

from age_datasets.errors import Damaged, InputError
from age_datasets.options import Framing
from age_datasets.sources.source import absolute_source
from age_datasets.storage.buckets import BucketPath
from age_datasets.storage.files import PARTIAL_SUFFIX
from age_datasets.storage.locks import in_turn, is_in_use
from age_datasets.storage.records import checksum
from age_datasets.store import preparation
from age_datasets.store.crops import Crops, is_crops_file, pixels_file
from age_datasets.store.index import Index
from age_datasets.store.place import CROPS, GALLERIES, SOURCES, Store

_BUILDERS = ("age_faces", "fgnet", "morph", "agedb", "cacd", "utkface", "drawn_faces")
_FINGERPRINT = re.compile(r"[0-9a-f]{16}")
_NAME_LENGTH = 8


@dataclasses.dataclass(frozen=True)
class Item:
    """`computed_bytes` of its `bytes` are features and generated views.

    Attributes:
        kind: Aligned "crops"; TFDS "records"; the features of a folder that served as a
            "gallery"; or what a preparation has left "unfinished".
        place: Below the store's folder.
    """

    name: str
    kind: Literal["crops", "records", "gallery", "unfinished"]
    place: str
    bytes: int
    computed_bytes: int = 0
    images: int | None = None
    sources: tuple[str, ...] = ()


def list_items(store: Store) -> list[Item]:
    indexes, here = Index.all_in(store), Store.at(store.local)
    items = [_of_crops(Crops(store, Path(place).name), indexes) for place in store.names_in(CROPS)]
    records = [place for builder in _BUILDERS for place in here.names_in(builder)]
    scratch = (store.local / SOURCES).glob(f".*{PARTIAL_SUFFIX}")
    others: dict[Literal["records", "gallery", "unfinished"], list[str]] = {
        "records": [place for place in records if _FINGERPRINT.fullmatch(Path(place).name)],
        "gallery": [p for p in here.names_in(GALLERIES) if _FINGERPRINT.fullmatch(Path(p).name)],
        "unfinished": [f"{SOURCES}/{path.name}" for path in scratch if path.is_dir()],
    }
    for kind, places in others.items():
        items += (Item(_name(place), kind, place, _size(here.root / place)) for place in places)
    return items


def remove_items(store: Store, chosen: Sequence[str], *, keep_crops: bool = False) -> list[Item]:
    """By name or by source. Nothing is removed unless all of them can be."""
    items, doomed = list_items(store) if chosen else [], {}
    for one in chosen:
        matching = [i for i in items if one == i.name or absolute_source(one) in i.sources]
        if not matching:
            raise InputError(f"the store holds no {one}: give a name or a source that it lists")
        for item in matching:
            if keep_crops and item.kind != "crops":
                raise InputError(f"{one} has no crops to keep: drop `keep_crops`")
            if is_in_use(store.local / item.place / pixels_file(Framing())):
                raise InputError(f"a running program has {one} open: let it finish first")
            doomed[item.place] = item
    for item in doomed.values():
        _remove(store, item, keep_crops)
    return list(doomed.values())


def _remove(store: Store, item: Item, keep_crops: bool) -> None:
    path, here = store.local / item.place, Store.at(store.local)
    if item.kind == "unfinished":
        with in_turn(path.with_suffix(".lock")):  # it may yet be finished
            shutil.rmtree(path, ignore_errors=True)
    elif item.kind != "crops":
        here.remove(item.place)
    elif keep_crops:
        for place in _computed(store, item.place):
            here.remove(place)
    else:
        preparation.remove(Crops(store, path.name))


def _of_crops(crops: Crops, indexes: list[Index]) -> Item:
    store, images, sources = crops.store, None, set()
    for index in indexes:
        with contextlib.suppress(Damaged):
            if index.crops == crops:
                saved = index.read()
                images = len(saved["files"])
                sources.add(saved["source"])
    own = (place for place in store.names_in(crops.place) if is_crops_file(Path(place).name))
    computed = sum(_size(epath.Path(store.local / p)) for p in _computed(store, crops.place))
    size = sum(_size(store.root / place) for place in own) + computed
    return Item(
        _name(crops.place), "crops", crops.place, size, computed, images, (*sorted(sources),)
    )


def _computed(store: Store, place: str) -> list[str]:
    """Each host keeps its own."""
    names = Store.at(store.local).names_in(place)
    return [name for name in names if not is_crops_file(Path(name).name)]


def _name(place: str) -> str:
    return checksum(place)[:_NAME_LENGTH]


def _size(path: epath.Path) -> int:
    if isinstance(path, BucketPath):
        return path.size()
    files = [Path(folder, name) for folder, _, names in os.walk(path) for name in names]
    return sum(file.lstat().st_size for file in (files if path.is_dir() else [Path(path)]))
