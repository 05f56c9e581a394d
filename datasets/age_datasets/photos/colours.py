"""Colours as a viewer shows them: by an ICC profile, or the codes that HEIC and AVIF use."""

import functools
import io
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms, ImageFilter

Conversion = Callable[[Image.Image], Image.Image]


class Codes(NamedTuple):
    """Numbers from ITU-T H.273."""

    primaries: int
    transfer: int


# The chromaticities of red, green and blue. All have the same white.
_SRGB = (0.64, 0.33), (0.3, 0.6), (0.15, 0.06)
_P3 = (0.68, 0.32), (0.265, 0.69), (0.15, 0.06)
_PRIMARIES = {9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)), 12: _P3}
_WHITE = (0.3127, 0.329)
_PQ, _HLG = 16, 18
_TABLE_SIDE = 52  # a node at every fifth level
_HEADER_BYTES = 2**14


def colour_space(image: Image.Image) -> bytes | Codes | None:
    """What a file says of its colours. Ask before its pixels are read."""
    if profile := image.info.get("icc_profile"):
        return bytes(profile)
    if codes := image.info.get("nclx_profile"):
        return Codes(codes["color_primaries"], codes["transfer_characteristics"])
    if image.format == "AVIF" and (file := getattr(image, "fp", None)):  # Pillow drops its codes
        file.seek(0)
        if box := re.search(b"colrnclx(....)", file.read(_HEADER_BYTES), re.DOTALL):
            return Codes(*struct.unpack(">HH", box[1]))
    return None


def in_srgb(image: Image.Image, space: bytes | Codes) -> Image.Image | None:
    """None if it is in sRGB already, or if its profile is one that viewers ignore too."""
    mode = "L" if image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" else "RGB"
    convert = _by_codes(space) if isinstance(space, Codes) else _by_profile(space, mode)
    if not convert:
        return None
    clear = image.convert("RGBA") if image.has_transparency_data else None
    converted = convert((clear or image).convert("RGB" if isinstance(space, Codes) else mode))
    converted.info = {}
    if clear:
        converted.putalpha(clear.getchannel("A"))
    return converted


@functools.lru_cache(maxsize=8)
def _by_profile(profile: bytes, mode: str) -> Conversion | None:
    spaces = io.BytesIO(profile), ImageCms.createProfile("sRGB")
    try:  # without its one-pixel cache, threads may share it
        transform = ImageCms.buildTransform(*spaces, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None
    levels = np.random.default_rng(0).bytes(32 * 32 * len(mode))
    sample = Image.frombytes(mode, (32, 32), levels)
    change = np.asarray(transform.apply(sample), int) - np.asarray(sample.convert("RGB"))
    return transform.apply if np.abs(change).max() > 2 else None


@functools.lru_cache(maxsize=8)
def _by_codes(codes: Codes) -> Conversion | None:
    if codes.primaries not in _PRIMARIES and codes.transfer not in (_PQ, _HLG):
        return None
    steps = _light(np.linspace(0, 1, _TABLE_SIDE), codes.transfer)
    light = np.stack(np.meshgrid(steps, steps, steps, indexing="ij")[::-1], -1)
    mixing = np.linalg.solve(_to_xyz(_SRGB), _to_xyz(_PRIMARIES.get(codes.primaries, _SRGB)))
    light = (light @ mixing.T).clip(0, 1)
    table = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    lookup = ImageFilter.Color3DLUT(_TABLE_SIDE, table.astype(np.float32))
    return lambda image: image.filter(lookup)


def _light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """1 is a white page: 203 cd/m² in PQ, and a signal of 0.75 in HLG."""
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        share = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        return share ** (1 / 0.1593017578125) * 10_000 / 203
    if transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright) / 0.26496256
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    columns = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries, _WHITE)]).T
    return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])
