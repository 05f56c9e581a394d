"""Recognising a source's layout and listing its images with their labels."""

import os
from pathlib import Path
from typing import NamedTuple

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.layouts.entry import Entry, Listed
from age_datasets.layouts.fgnet import list_fgnet
from age_datasets.layouts.folders import list_folders, list_photos
from age_datasets.layouts.named import NAMINGS, list_named, parse_name, recognise_names
from age_datasets.layouts.selection import select
from age_datasets.layouts.tabled import is_morph, list_table
from age_datasets.options import DataOptions
from age_datasets.photos import is_photo, list_files
from age_datasets.tables import TABLE_SUFFIXES, read_table

__all__ = ["Entry", "Listing", "list_source"]


class Listing(NamedTuple):
    dataset: str
    entries: list[Entry]
    skipped: list[Skipped]


def list_source(path: Path, options: DataOptions) -> Listing:
    """List a folder or a table, sorted by file name."""
    lister = _list_folder if path.is_dir() else _list_table
    dataset, listed = lister(path, options.dataset)
    listed = select(sorted(listed, key=lambda entry: entry.file), options)
    return Listing(
        dataset,
        [entry for entry in listed if isinstance(entry, Entry)],
        [entry for entry in listed if isinstance(entry, Skipped)],
    )


def _list_table(path: Path, dataset: str | None) -> tuple[str, list[Listed]]:
    table = read_table(path)
    if not table.rows:
        raise InputError(f"{path} has a header but no rows: add a row for each photo")
    listed = list_table(path, table)
    if is_morph(table):
        return dataset or "morph", listed
    named = dataset or recognise_names([entry.file for entry in listed])
    if named not in NAMINGS:
        return "csv", listed
    return named, [_complete_from_name(entry, named) for entry in listed]


def _complete_from_name(entry: Listed, dataset: str) -> Listed:
    """AgeDB's published table, for one, leaves the person to the file name."""
    named = parse_name(dataset, entry.file)
    if isinstance(entry, Skipped) or isinstance(named, Skipped):
        return entry
    return entry._replace(
        age=named.age if entry.age is None else entry.age,
        person=entry.person or named.person,
        gender=entry.gender or named.gender,
        ethnicity=entry.ethnicity or named.ethnicity,
    )


def _list_folder(root: Path, dataset: str | None) -> tuple[str, list[Listed]]:
    files = list_files(root)
    photos = [file for file in files if is_photo(file)]
    if not photos:
        raise InputError("the source holds no images: give a folder, archive or CSV of photos")
    dataset = dataset or recognise_names(photos)
    tables = [root / file for file in files if file.lower().endswith(TABLE_SUFFIXES)]
    if dataset == "morph":
        tables = [table for table in tables if "morph" in table.name.lower()]
    if dataset == "csv" or (tables and dataset in (None, "morph")):
        return _list_folder_by_table(root, photos, tables)
    if dataset is None:
        dataset = "folders" if len({file.rpartition("/")[0] for file in photos}) > 1 else "photos"
    if dataset == "fgnet":
        return dataset, list_fgnet(root, photos, files)
    if dataset in NAMINGS:
        return dataset, list_named(dataset, root, photos)
    return dataset, (list_folders if dataset == "folders" else list_photos)(root, photos)


def _list_folder_by_table(
    root: Path, photos: list[str], tables: list[Path]
) -> tuple[str, list[Listed]]:
    if len(tables) != 1:
        raise InputError(
            f"the source holds {len(tables)} tables, not one: give the table of labels as the "
            "source, or name another layout with --dataset"
        )
    dataset, listed = _list_table(tables[0], None)
    in_table = {
        entry.path if isinstance(entry, Entry) else os.path.normpath(tables[0].parent / entry.file)
        for entry in listed
    }
    unlisted = [file for file in photos if os.path.normpath(root / file) not in in_table]
    return dataset, listed + [Skipped(file, f"not in {tables[0].name}") for file in unlisted]
