"""Finding and decoding photos."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from age_datasets.errors import InputError

MAX_PIXELS = 80_000_000
# HEIC is listed so that such photos are reported as unreadable, not overlooked.
_PHOTO_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif png bmp gif tif tiff webp avif pgm ppm heic heif".split()  # noqa: SIM905
)


def is_photo(name: str) -> bool:
    return name.lower().endswith(_PHOTO_SUFFIXES)


def list_files(folder: Path) -> list[str]:
    """Sorted relative names of the files below `folder`, without hidden and system files."""

    def visible(name: str) -> bool:
        return not name.startswith(".") and name != "__MACOSX"

    def refuse(error: OSError) -> None:
        raise error

    names: list[str] = []
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:  # a link back to a folder already listed
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(visible, folders))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        names += (prefix + name for name in files if visible(name))
    return sorted(names)


def read_photo(path: str | os.PathLike[str], *, upright: bool = True) -> Image.Image:
    """Decode a photo to RGB; `upright` applies its EXIF rotation."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return to_rgb(ImageOps.exif_transpose(image) if upright else image)
    except FileNotFoundError:
        raise InputError("no such file") from None
    except Image.DecompressionBombError:
        raise InputError(f"larger than {MAX_PIXELS // 10**6} megapixels; shrink it") from None
    except UnidentifiedImageError:
        raise InputError("not a readable image; save it as JPEG or PNG") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"damaged or unreadable image ({error})") from None


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
