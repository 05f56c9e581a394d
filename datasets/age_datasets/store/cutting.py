"""Making crops. A photo that any other crops in the store have is copied, and not worked on."""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from age_datasets.errors import InputError
from age_datasets.faces import Skipped
from age_datasets.options import DataOptions, Framing
from age_datasets.photos import alignment
from age_datasets.photos.alignment import Aligned
from age_datasets.photos.copies import first_copies, signature, too_alike
from age_datasets.sources.layouts import Entry, Listing
from age_datasets.storage.records import sealed
from age_datasets.store.crops import FOUND_FILE, Crops, Found, pixels_file, read_row

_POINTS = 5


def align(
    crops: Crops,
    listing: Listing,
    keys: np.ndarray,
    options: DataOptions,
    scratch: Path,
    check_unchanged: Callable[[], None],
) -> None:
    """Straight to disk, so that memory holds no pixels. `scratch` is a folder in the store."""
    pixels, kept, failed, is_kept = scratch / "pixels", [], [], []
    with pixels.open("wb") as file:
        for result in _aligned(crops, listing.entries, keys, options):
            is_kept.append(isinstance(result, Aligned))
            if isinstance(result, Aligned):
                file.write(result.image.tobytes())
                unknown = ((0, _POINTS - len(result.points)), (0, 0))
                points = np.pad(result.points, unknown, constant_values=np.nan)
                kept.append((result.hash, points, result.closeness, result.signature))
            else:
                failed.append(result)
    if not kept:
        skipped = failed + listing.skipped
        raise InputError(
            f"none of the {len(skipped)} images is usable; {skipped[0].file}: {skipped[0].reason}"
        )
    check_unchanged()
    hashes, points, closeness, own = map(np.array, zip(*kept, strict=True))
    signatures, side = own.copy(), options.framing.size
    images = np.memmap(pixels, np.uint8, "r", shape=(len(kept), side, side, 3))
    for row in np.flatnonzero(too_alike(own)):  # such as cards, or shots from a tripod
        signatures[row] = signature(Image.fromarray(images[row]))
    reasons = np.array([skipped.reason for skipped in failed], str)
    copies = first_copies(hashes, signatures)
    found = Found(
        keys, np.array(is_kept), reasons, hashes, points, closeness, own, signatures, copies
    )
    np.savez(content := io.BytesIO(), **found._asdict())
    (scratch / FOUND_FILE).write_bytes(sealed(content.getvalue()))
    crops.store.put(f"{crops.place}/{pixels_file(options.framing)}", pixels)
    crops.store.put(crops.found_place, scratch / FOUND_FILE)


def _aligned(
    crops: Crops, entries: Sequence[Entry], keys: np.ndarray, options: DataOptions
) -> Iterator[Aligned | Skipped]:
    known: dict[str, str | tuple[Found, np.memmap, int]] = {}
    for found, pixels in crops.relatives(keys, options.framing):
        known |= zip(found.keys[~found.is_kept].tolist(), found.reasons.tolist(), strict=True)
        known |= {key: (found, pixels, row) for row, key in enumerate(_kept_keys(found))}
    earlier = [known.get(key) for key in keys.tolist()]
    new = [entry for entry, before in zip(entries, earlier, strict=True) if before is None]
    fresh = alignment.align_all(new, options.framing, options.first_edition)
    for entry, before in zip(entries, earlier, strict=True):
        if before is None:
            yield next(fresh)
        elif isinstance(before, str):
            yield Skipped(entry.file, before)
        else:
            found, pixels, row = before
            about = found.own_signatures[row], found.points[row], found.closeness[row]
            yield Aligned(read_row(pixels, row), found.hashes[row], *about)
    next(fresh, None)  # which lets its workers go


def cut(
    crops: Crops, framing: Framing, scratch: Path, entries_of: Callable[[], Sequence[Entry]]
) -> None:
    """Another framing, by the points that were found. The photos are listed only if need be."""
    found, known = crops.found, {}
    for other, pixels in crops.relatives(found.keys, framing):
        for row, key in enumerate(_kept_keys(other)):
            known[key] = functools.partial(read_row, pixels, row)
    earlier = [known.get(key) for key in _kept_keys(found)]
    is_new = np.array([before is None for before in earlier])
    places = np.flatnonzero(found.is_kept)[is_new]
    entries = entries_of() if is_new.any() else ()
    changed = InputError("the source has changed since it was opened: run this again")
    if places.max(initial=-1) >= len(entries):
        raise changed
    fresh = alignment.crop_again([entries[at] for at in places], found.points[is_new], framing)
    with (scratch / "pixels").open("wb") as file:
        for before, photo in zip(earlier, found.hashes, strict=True):
            crop, seen = (before(), photo) if before else next(fresh)
            if seen != photo:
                raise changed
            file.write(crop.tobytes())
    next(fresh, None)
    crops.store.put(f"{crops.place}/{pixels_file(framing)}", scratch / "pixels")


def _kept_keys(found: Found) -> list[str]:
    return found.keys[found.is_kept].tolist()
