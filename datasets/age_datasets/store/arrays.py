"""The store's array form: raw pixels to memory-map, and an index of labels."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from age_datasets.errors import InputError, parsing, require
from age_datasets.faces import Faces, Skipped
from age_datasets.options import DataOptions, Framing
from age_datasets.photos.copies import WORDS, first_copies, signature, too_alike
from age_datasets.sources.layouts import Listing
from age_datasets.storage.records import checksum, sealed, unsealed

PIXELS_FILE = "images.uint8"
SIGNATURES_FILE = "signatures.uint64"
POINTS_FILE = "points.bin"
INDEX_FILE = "index.json"

# Where each row's face lies: its place in the source's listing, and its points in that photo.
# Those that are not known are NaN.
FOUND = np.dtype([("entry", "<i8"), ("points", "<f8", (5, 2))])

_TEXT_COLUMNS = {
    "files": "file",
    "people": "person",
    "genders": "gender",
    "ethnicities": "ethnicity",
    "parts": "part",
}


def write_arrays(folder: Path, listing: Listing, options: DataOptions) -> None:
    """Align the listed images straight to disk, so that memory holds only their labels."""
    from age_datasets.photos.alignment import align_all

    kept, hashes, packed, failed = [], [], bytearray(), []
    found, closeness = [], []
    with (folder / PIXELS_FILE).open("wb") as pixels:
        results = align_all(listing.entries, options.framing, options.first_edition)
        for place, result in enumerate(results):
            if isinstance(result, Skipped):
                failed.append(result)
            else:
                pixels.write(result.image.tobytes())
                kept.append(listing.entries[place])
                unknown = ((0, 5 - len(result.points)), (0, 0))
                found.append((place, np.pad(result.points, unknown, constant_values=np.nan)))
                closeness.append(result.closeness)
                hashes.append(result.hash)
                packed += result.signature.tobytes()
    skipped = failed + listing.skipped
    if not kept:
        raise InputError(
            f"none of the {len(skipped)} images is usable; {skipped[0].file}: {skipped[0].reason}"
        )
    signatures, side = _signatures(packed), options.framing.size
    crops = np.memmap(folder / PIXELS_FILE, np.uint8, "r", shape=(len(kept), side, side, 3))
    for row in np.flatnonzero(too_alike(signatures)):  # such as cards, or shots from a tripod
        signatures[row] = signature(Image.fromarray(crops[row]))
    index = {
        "dataset": listing.dataset,
        "doubt": listing.doubt,
        "framing": dataclasses.asdict(options.framing),
        "closeness": float(np.median(closeness)),
        "ages": [entry.age for entry in kept],
        "label": options.label_name,
        "values": None if options.is_of_ages else [entry.value for entry in kept],
        "hashes": hashes,
        "first_copies": first_copies(np.array(hashes), signatures).tolist(),
        "skipped": sorted(skipped),
    }
    for column, field in _TEXT_COLUMNS.items():
        index[column] = [getattr(entry, field) for entry in kept]
    (folder / SIGNATURES_FILE).write_bytes(sealed(signatures.tobytes()))
    (folder / POINTS_FILE).write_bytes(sealed(np.array(found, FOUND).tobytes()))
    with (folder / INDEX_FILE).open("w") as file:
        json.dump(index | {"checksum": checksum(index)}, file)


def read_arrays(folder: Path) -> Faces:
    with parsing(f"the prepared data in {folder}", "delete that folder"):
        index = json.loads((folder / INDEX_FILE).read_bytes())
        require(index.pop("checksum") == checksum(index))
        framing = Framing(**index["framing"])
        shape = (len(index["files"]), framing.size, framing.size, 3)
        images = np.memmap(folder / PIXELS_FILE, np.uint8, "r", shape=shape)
        signatures = _signatures(unsealed((folder / SIGNATURES_FILE).read_bytes()))
    hashes = np.array(index["hashes"])
    text: dict[str, Any] = {column: np.array(index[column], dtype=str) for column in _TEXT_COLUMNS}
    return Faces(
        images=images,
        ages=np.array(index["ages"], dtype=np.float32),
        digests=hashes[index["first_copies"]],
        dataset=index["dataset"],
        framing=framing,
        closeness=index["closeness"],
        skipped=tuple(Skipped(*pair) for pair in index["skipped"]),
        folder=folder,
        hashes=hashes,
        signatures=signatures,
        doubt=index["doubt"],
        label=index["label"],
        values=index["values"] and np.array(index["values"], np.float64),
        **text,
    )


def _signatures(packed: bytes | bytearray) -> np.ndarray:
    return np.frombuffer(packed, "<u8").reshape(-1, 2, WORDS)
