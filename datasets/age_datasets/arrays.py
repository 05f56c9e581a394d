"""The store's array form: raw pixels to memory-map, and an index of labels."""

import dataclasses
import json
from pathlib import Path

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces, Skipped
from age_datasets.layouts import Listing
from age_datasets.options import Framing

PIXELS_FILE = "images.uint8"
INDEX_FILE = "index.json"

_TEXT_COLUMNS = {
    "files": "file",
    "people": "person",
    "genders": "gender",
    "ethnicities": "ethnicity",
}


def write_arrays(folder: Path, listing: Listing, framing: Framing) -> None:
    """Align the listed images straight to disk, so that memory holds only their labels."""
    from age_datasets.alignment import align_all

    kept, digests, failed = [], [], []
    with (folder / PIXELS_FILE).open("wb") as pixels:
        for entry, result in zip(listing.entries, align_all(listing.entries, framing), strict=True):
            if isinstance(result, Skipped):
                failed.append(result)
            else:
                pixels.write(result.image.tobytes())
                kept.append(entry)
                digests.append(result.digest)
    skipped = failed + listing.skipped
    if not kept:
        raise InputError(
            f"none of the {len(skipped)} images is usable; {skipped[0].file}: {skipped[0].reason}"
        )
    index = {
        "dataset": listing.dataset,
        "framing": dataclasses.asdict(framing),
        "ages": [entry.age for entry in kept],
        "digests": digests,
        "skipped": sorted(skipped),
    }
    for column, field in _TEXT_COLUMNS.items():
        index[column] = [getattr(entry, field) for entry in kept]
    with (folder / INDEX_FILE).open("w") as file:
        json.dump(index, file)


def read_arrays(folder: Path) -> Faces:
    try:
        index = json.loads((folder / INDEX_FILE).read_text())
        framing = Framing(**index["framing"])
        shape = (len(index["files"]), framing.size, framing.size, 3)
        images = np.memmap(folder / PIXELS_FILE, np.uint8, "r", shape=shape)
    except (ValueError, FileNotFoundError):
        raise InputError(f"the prepared data in {folder} is damaged: delete that folder") from None
    return Faces(
        images=images,
        ages=np.array(index["ages"], dtype=np.float32),
        dataset=index["dataset"],
        framing=framing,
        skipped=tuple(Skipped(*pair) for pair in index["skipped"]),
        folder=folder,
        **{column: np.array(index[column], dtype=str) for column in (*_TEXT_COLUMNS, "digests")},
    )
