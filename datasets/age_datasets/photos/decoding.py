"""Decoding photos."""

import os
from typing import IO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from age_datasets.errors import InputError

MAX_PIXELS = 80_000_000

_BIT_DEPTHS = (8, 10, 12, 14, 16, 24, 31)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_photo(
    source: str | os.PathLike[str] | IO[bytes] | Image.Image, *, upright: bool = True
) -> Image.Image:
    """Decode a photo to RGB; `upright` applies its EXIF rotation."""
    try:
        if isinstance(source, Image.Image):
            return _decoded(source, upright)
        with Image.open(source) as image:
            return _decoded(image, upright)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError("no such file") from None
    except Image.DecompressionBombError:
        raise InputError(f"larger than {MAX_PIXELS // 10**6} megapixels; shrink it") from None
    except UnidentifiedImageError:
        raise InputError("not a readable image; save it as JPEG or PNG") from None
    except Exception as error:  # one photo must not end a set, and Pillow's errors have no base
        raise InputError(f"damaged or unreadable image ({error})") from None


def _decoded(image: Image.Image, upright: bool) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    photo = _to_rgb(image)
    turn = _exif_turn(image) if upright else None
    return photo if turn is None else photo.transpose(turn)


def _exif_turn(image: Image.Image) -> Image.Transpose | None:
    """Pillow's `exif_transpose` writes all the tags again, and fails on any that is mistyped."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # without the tag, the face itself tells which way is up
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    """A file gives the width of its numbers, and not how much of it the camera used."""
    low, high = grey.min(), grey.max()
    if not (low >= 0 and high < 2 ** _BIT_DEPTHS[-1]):
        raise InputError("it has negative or non-finite pixels; save it with 8 bits")
    if grey.dtype.kind == "f" and high < 2:
        return (np.minimum(grey, 1) * 255).round().astype(np.uint8)
    depth = next(bits for bits in _BIT_DEPTHS if high < 2**bits)
    return (grey.astype(np.uint32) >> (depth - 8)).astype(np.uint8)
