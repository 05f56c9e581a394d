"""Opening a source, which is prepared the first time and read from the store afterwards."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.options import NUMBERS, SYNTHETIC, DataOptions
from age_datasets.sources.embeddings import read_embeddings
from age_datasets.sources.numbers import holds_numbers, read_numbers
from age_datasets.sources.source import Source, absolute_source
from age_datasets.storage.files import as_path, is_remote, local_path
from age_datasets.store.index import INDEX_SUFFIX, Index
from age_datasets.store.place import SOURCES, Store
from age_datasets.store.preparation import Framings, prepared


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
    store = Store.at()
    return str(store.root / prepared(store, Source(source, options)).place)


def open_prepared(location: str, source: str | os.PathLike[str], options: DataOptions) -> Faces:
    """Open what `prepare` returned. Only a framing that the store lacks needs the `source`."""
    if _holds_embeddings(location):
        return read_embeddings(as_path(location), options)
    root, folder, file = location.rpartition(f"/{SOURCES}/")
    if not (folder and file.endswith(INDEX_SUFFIX)):
        return read_numbers(Path(location), options)
    index = Index.named(Store.at(root or "/"), file)
    faces = index.faces()
    recrop = Framings(absolute_source(source), options, index, faces.images)
    return dataclasses.replace(faces, recrop=recrop)


def holds_vectors(source: str | os.PathLike[str], options: DataOptions) -> bool:
    """Such a source is read where it lies, and never stored."""
    return _holds_embeddings(source) or _holds_numbers(source, options)


def _holds_embeddings(source: str | os.PathLike[str]) -> bool:
    return os.fspath(source).lower().endswith(".npz")


def _holds_numbers(source: str | os.PathLike[str], options: DataOptions) -> bool:
    return not is_remote(source) and holds_numbers(local_path(source), options)
