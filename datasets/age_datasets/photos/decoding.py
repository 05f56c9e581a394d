"""Decoding photos."""

import functools
import os
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from age_datasets.errors import InputError
from age_datasets.photos.colours import colour_space, in_srgb

Encoded = str | os.PathLike[str] | IO[bytes] | Image.Image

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


class Decoded(NamedTuple):
    """`as_stored` ignores any colour profile. Stored runs know a photo by its hash."""

    photo: Image.Image
    as_stored: Image.Image


def read_photo(source: Encoded, *, upright: bool = True) -> Image.Image:
    """Decode a photo to sRGB; `upright` applies its EXIF rotation."""
    return decode(source, upright=upright).photo


def decode(source: Encoded, *, upright: bool = True) -> Decoded:
    try:
        if isinstance(source, Image.Image):
            return _decoded(source, upright)
        with open_image(source) as image:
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


def open_image(source: Any, formats: tuple[str, ...] | None = None) -> Image.Image:
    """Pillow's `open`, with HEIC."""
    _add_heic()
    return Image.open(source, formats=formats)


@functools.cache
def _add_heic() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def _decoded(image: Image.Image, upright: bool) -> Decoded:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    stated = colour_space(image)
    eight = Image.fromarray(_eight_bits(np.asarray(image))) if image.mode[0] in "IF" else image
    plain, converted = _to_rgb(eight), stated and in_srgb(eight, stated)
    turn = _exif_turn(image) if upright else None
    forms = [_to_rgb(converted), plain] if converted else [plain]
    forms = forms if turn is None else [form.transpose(turn) for form in forms]
    return Decoded(forms[0], forms[-1])


def _exif_turn(image: Image.Image) -> Image.Transpose | None:
    """Pillow's `exif_transpose` writes all the tags again, and fails on any that is mistyped."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # without the tag, the face itself tells which way is up
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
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
