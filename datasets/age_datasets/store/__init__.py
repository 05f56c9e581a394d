"""Opening a source, which is prepared the first time and read from the store afterwards."""

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Any

import filelock
import platformdirs
from etils import epath

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.options import NUMBERS, SYNTHETIC, DataOptions
from age_datasets.sources.embeddings import read_embeddings
from age_datasets.sources.numbers import holds_numbers, read_numbers
from age_datasets.sources.source import Source
from age_datasets.storage.buckets import BucketPath
from age_datasets.storage.files import as_path, is_remote, local_path
from age_datasets.store.arrays import (
    INDEX_FILE,
    PIXELS_FILE,
    POINTS_FILE,
    SIGNATURES_FILE,
    read_arrays,
)
from age_datasets.store.framings import Framings

STORE_VERSION = "2.0.0"
_BUILDER_NAME = "age_faces"
_ARRAY_FILES = (PIXELS_FILE, SIGNATURES_FILE, POINTS_FILE, INDEX_FILE)


def load(source: str | os.PathLike[str] = SYNTHETIC, **options: Any) -> Faces:
    """Open a folder, an archive, a CSV, an .npz of embeddings, or "synthetic" for drawn faces.

    Args:
        source: Where the data lies. Its kind is recognised.
        **options: The fields of `DataOptions`.

    Returns:
        The aligned crops or the vectors, with their labels.
    """
    reading = DataOptions(**options)
    faces = open_prepared(prepare(source, reading), source, reading)
    faces.require_no_doubt()
    return faces


def prepare(source: str | os.PathLike[str], options: DataOptions) -> str:
    """Make sure that the store under `TFDS_DATA_DIR` holds the source, and return where."""
    if holds_vectors(source, options):
        if not as_path(source).exists():
            raise InputError(f"{source} does not exist: check the path")
        return str(as_path(source))
    if options.drop_columns or options.dataset == NUMBERS:
        raise InputError(
            f"{source} is no table of numbers: give a CSV without photos, and its `label`"
        )
    opened = Source(source, options)
    folder = _root() / _BUILDER_NAME / opened.fingerprint / STORE_VERSION
    if not (folder / INDEX_FILE).exists():
        from age_datasets.builders import AgeFaces  # TFDS is slow to import

        builder = AgeFaces(source=opened, data_dir=local_root())
        builder.download_and_prepare()
        if isinstance(folder, BucketPath):
            built = Path(builder.data_dir).iterdir()
            for file in sorted(built, key=lambda file: file.name == INDEX_FILE):  # it marks the end
                (folder / file.name).upload(file)
    return str(folder)


def open_prepared(location: str, source: str | os.PathLike[str], options: DataOptions) -> Faces:
    """Open what `prepare` returned. Only a framing that the store lacks needs the `source`."""
    if _holds_embeddings(location):
        return read_embeddings(as_path(location), options)
    if _holds_numbers(location, options):
        return read_numbers(Path(location), options)
    folder = _on_this_host(location)
    recrop = Framings(absolute_source(source), options, location, folder)
    return dataclasses.replace(read_arrays(folder), recrop=recrop)


def absolute_source(source: str | os.PathLike[str]) -> str:
    return SYNTHETIC if os.fspath(source) == SYNTHETIC else str(as_path(source))


def holds_vectors(source: str | os.PathLike[str], options: DataOptions) -> bool:
    """Such a source is read where it lies, and never stored."""
    return _holds_embeddings(source) or _holds_numbers(source, options)


def local_root() -> Path:
    """The store or, if that is remote, this host's stand-in for it."""
    return _cache() if is_remote(_root()) else Path(_root())


def _root() -> epath.Path:
    return as_path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")


def _on_this_host(location: str) -> Path:
    """Remote pixels are copied to this host once, to be mapped."""
    if not isinstance(folder := as_path(location), BucketPath):
        return Path(location)
    local = _cache() / "mirrors" / hashlib.sha256(location.encode()).hexdigest()[:20]
    local.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(local / ".lock"):
        if not (local / ".whole").exists():
            for name in _ARRAY_FILES:
                (folder / name).download(local / name)
            (local / ".whole").touch()
    return local


def _holds_embeddings(source: str | os.PathLike[str]) -> bool:
    return os.fspath(source).lower().endswith(".npz")


def _holds_numbers(source: str | os.PathLike[str], options: DataOptions) -> bool:
    return not is_remote(source) and holds_numbers(local_path(source), options)


def _cache() -> Path:
    return platformdirs.user_cache_path("ordcon-jax") / "store"
