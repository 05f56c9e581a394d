"""Recognising a source's layout and listing its images with their labels.

What the user stated wins: first `dataset`, then a table, then person folders, and only then
file names that look like a public set's.
"""

import os
import re
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.options import NOBODY, DataOptions
from age_datasets.sources import first_edition
from age_datasets.sources.labels import parts_in_name, unify_people
from age_datasets.sources.layouts.entry import Entry, Listing
from age_datasets.sources.layouts.fgnet import with_points
from age_datasets.sources.layouts.folders import (
    FOLDER,
    has_person_folders,
    list_folders,
    list_photos,
)
from age_datasets.sources.layouts.named import NAMINGS, list_named, recognise_names
from age_datasets.sources.layouts.selection import select
from age_datasets.sources.layouts.tabled import is_predictions, list_table
from age_datasets.sources.listing import PHOTO_SUFFIXES, is_misnamed_photo, list_files
from age_datasets.sources.tables import TABLE_SUFFIXES

__all__ = ["Entry", "Listing", "list_source"]


def list_source(path: Path, options: DataOptions) -> Listing:
    """List a folder or a table, sorted by file name."""
    listing = (_list_folder if path.is_dir() else list_table)(path, options)
    if options.person_column == NOBODY:
        listing = listing.with_people([""] * len(listing.entries))
    elif not options.first_edition:
        listing = listing.with_people(unify_people(entry.person for entry in listing.entries))
    entries = sorted(listing.entries, key=lambda entry: entry.file)
    reasons = select([entry.person for entry in entries], [entry.age for entry in entries], options)
    skipped = [Skipped(entry.file, why) for entry, why in zip(entries, reasons, strict=True) if why]
    return listing._replace(
        entries=[entry for entry, why in zip(entries, reasons, strict=True) if not why],
        skipped=sorted(listing.skipped + skipped, key=lambda entry: entry.file),
    )


def _list_folder(root: Path, options: DataOptions) -> Listing:
    files = list_files(root)
    suffixes = first_edition.SUFFIXES if options.first_edition else PHOTO_SUFFIXES
    photos = [file for file in files if file.lower().endswith(suffixes)]
    if not photos:
        raise InputError("the source holds no images: give a folder, archive or CSV of photos")
    named = options.dataset or recognise_names(photos)
    tables = _label_tables(root, files, named) if options.dataset in (None, "csv", "morph") else []
    if tables or named == "csv":
        listing = _list_by_table(root, photos, tables, options)
    else:
        listing = _list_by_names(root, photos, named, options)
    if named == "fgnet":
        listing = with_points(listing, root, files)
    others = sorted({*files} - {*photos} - {entry.file for entry in listing.entries})
    reason = "an image without an image's suffix: rename it"
    misnamed = [Skipped(file, reason) for file in others if is_misnamed_photo(root / file)]
    return listing._replace(skipped=listing.skipped + misnamed)


def _list_by_names(
    root: Path, photos: list[str], named: str | None, options: DataOptions
) -> Listing:
    if options.person_column not in (None, NOBODY, FOLDER):
        raise InputError(f"the source has no table with {options.person_column}: add one")
    if not options.is_of_ages:
        raise InputError(f"the source has no table with {options.label}: add one")
    stated = "folders" if options.person_column == FOLDER else options.dataset
    if stated == "folders" or (not stated and has_person_folders(photos, named)):
        return Listing.of("folders", list_folders(root, photos, None if options.dataset else named))
    if named in NAMINGS:
        return Listing.of(named, list_named(named, root, photos))
    return Listing.of("photos", list_photos(root, photos))


def _label_tables(root: Path, files: list[str], named: str | None) -> list[Path]:
    """A public set comes with other tables, so among its files one counts if it names photos."""
    tables = [root / file for file in files if file.lower().endswith(TABLE_SUFFIXES)]
    tables = [table for table in tables if not table.with_name("run.json").exists()]  # a run's own
    if named == "morph" and (own := [table for table in tables if "morph" in table.name.lower()]):
        return own
    if named in NAMINGS:
        tables = [
            table for table in tables if _names_photos(table) and not parts_in_name(table.stem)
        ]
    return [table for table in tables if table.stat().st_size and not is_predictions(table)]


def _names_photos(table: Path) -> bool:
    with table.open("rb") as file:
        start = file.read(2**16).replace(b"\0", b"").lower()
    return bool(re.search("|".join(map(re.escape, PHOTO_SUFFIXES)).encode(), start))


def _list_by_table(
    root: Path, photos: list[str], tables: list[Path], options: DataOptions
) -> Listing:
    if len(tables) != 1:
        raise InputError(
            f"the source holds {len(tables)} tables, not one: give the table of labels as the "
            "source, or name another layout with `dataset`"
        )
    (table,) = tables
    listing = list_table(table, options)
    in_table = {entry.path for entry in listing.entries}
    in_table.update(os.path.normpath(table.parent / entry.file) for entry in listing.skipped)
    unlisted = [file for file in photos if os.path.normpath(root / file) not in in_table]
    reason = f"not in {table.name}"
    return listing._replace(skipped=listing.skipped + [Skipped(file, reason) for file in unlisted])
