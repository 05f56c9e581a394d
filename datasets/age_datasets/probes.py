"""Ordinary photos, as crops in the framing that a model was trained on."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from age_datasets.cropping import crop_by_eyes, crop_whole
from age_datasets.detection import find_faces
from age_datasets.dlib_models import model_path
from age_datasets.errors import InputError
from age_datasets.options import Framing
from age_datasets.photos import is_photo, list_files, read_photo, to_rgb

Photo = str | os.PathLike[str] | np.ndarray | Image.Image
Photos = Photo | Iterable[Photo]


class Probe(NamedTuple):
    """A face in a photo, or the reason why there is none. An array is named by its place."""

    file: str
    crop: np.ndarray | None = None
    box: tuple[int, int, int, int] | None = None
    error: str | None = None


def find_probes(
    photos: Photos, framing: Framing, *, aligned: bool = False, every_face: bool = False
) -> Iterator[Probe]:
    """The dominant face of each photo, or every face with the dominant one first.

    Args:
        photos: Files, folders, Pillow images or uint8 arrays; one or many.
        aligned: The photos are already crops in this framing.
    """
    aligned = aligned or framing.landmarks == "none"
    if not aligned:
        model_path(framing.landmarks)  # a missing model is one error, not one per photo
    for name, photo in _each(photos):
        try:
            image = _decode(photo)
            if aligned:
                yield Probe(name, crop_whole(image, framing))
                continue
            dominant, *others = find_faces(image, framing.landmarks)
            yield Probe(name, crop_by_eyes(image, dominant.eyes, framing), dominant.box)
            for face in others if every_face else ():
                yield Probe(name, crop_by_eyes(image, face.eyes, framing), face.box)
        except InputError as error:
            yield Probe(name, error=str(error))


def require_crops(photos: Photos, framing: Framing, *, aligned: bool = False) -> np.ndarray:
    """One crop per photo, or an error that names the first photo without a face."""
    crops = []
    for probe in find_probes(photos, framing, aligned=aligned):
        if probe.crop is None:
            raise InputError(f"{probe.file}: {probe.error}; use another photo")
        crops.append(probe.crop)
    if not crops:
        raise InputError("no photos were given")
    return np.stack(crops)


def _each(photos: Photos) -> Iterator[tuple[str, Photo]]:
    is_one_array = (
        isinstance(photos, np.ndarray)
        and photos.dtype.kind not in "UO"
        and (photos.ndim < 3 or (photos.ndim == 3 and photos.shape[-1] <= 4))
    )
    is_one = is_one_array or isinstance(photos, str | os.PathLike | Image.Image)
    for place, photo in enumerate([photos] if is_one else photos):  # type: ignore[arg-type]
        if not isinstance(photo, str | os.PathLike):
            yield f"photo {place}", photo  # type: ignore[misc]
            continue
        inside = list(filter(is_photo, list_files(Path(photo)))) if Path(photo).is_dir() else []
        for path in [str(Path(photo, name)) for name in inside] or [os.fspath(photo)]:
            yield path, path


def _decode(photo: Photo) -> Image.Image:
    if isinstance(photo, Image.Image):
        return to_rgb(ImageOps.exif_transpose(photo))
    if isinstance(photo, str | os.PathLike):
        if Path(photo).is_dir():
            raise InputError("the folder holds no photos")
        return read_photo(photo)
    pixels = np.asarray(photo)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    shaped = pixels.ndim == 2 or pixels.shape[2:] in ((3,), (4,))
    if pixels.dtype != np.uint8 or not shaped or not pixels.size:
        raise InputError(f"an array must be uint8 [H, W, 3], not {pixels.dtype} {pixels.shape}")
    return to_rgb(Image.fromarray(pixels))
