"""Ordinary photos, as crops in the framing that a model was trained on."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from age_datasets.errors import InputError
from age_datasets.options import Framing
from age_datasets.photos.boxes import Box
from age_datasets.photos.cropping import crop_face, crop_whole, eye_positions, is_standard_crop
from age_datasets.photos.decoding import read_photo
from age_datasets.photos.detection import DETECTORS, find_faces
from age_datasets.progress import track
from age_datasets.sources.listing import is_misnamed_photo, is_photo, list_files
from age_datasets.storage.files import local_path
from age_datasets.threads import in_threads

Photo = str | os.PathLike[str] | bytes | IO[bytes] | np.ndarray | Image.Image
Photos = Photo | Iterable[Photo]

T = TypeVar("T")

_FAILURES_SHOWN = 10
_PROBES_AT_A_TIME = 128
_LEAST_FACE = 20


class Probe(NamedTuple):
    """A face in a photo, or the reason why there is none. An array is named by its place."""

    file: str
    crop: np.ndarray | None = None
    box: Box | None = None
    error: str | None = None


def find_probes(
    photos: Photos, framing: Framing, *, aligned: bool = False, every_face: bool = False
) -> Iterator[Probe]:
    """The dominant face of each photo, or every face with the dominant one first.

    Args:
        photos: Files, folders, encoded bytes, open files, Pillow images or uint8 arrays; one or
            many.
        aligned: The photos are already crops in this framing.
    """
    for probes in probes_by_photo(photos, framing, aligned=aligned, every_face=every_face):
        yield from probes


def probes_by_photo(
    photos: Photos, framing: Framing, *, aligned: bool = False, every_face: bool = False
) -> Iterator[list[Probe]]:
    """On all cores, a few photos ahead of the caller."""
    aligned = aligned or framing.landmarks == "none"
    if not aligned:
        DETECTORS[framing.landmarks].load()

    def probes(named: tuple[str, Any]) -> list[Probe]:
        name, photo = named
        try:
            if isinstance(photo, InputError):
                raise photo
            image = photo if isinstance(photo, Image.Image) else _decode(photo)
            if aligned:
                return [Probe(name, _aligned(image, framing))]
            faces = find_faces(image, framing.landmarks, every_face=every_face)
        except InputError as error:
            return [Probe(name, error=str(error))]
        return [_cropped(name, image, *face, framing) for face in faces]

    is_listed = isinstance(photos, str | os.PathLike | list | tuple)
    named = list(each_photo(photos)) if is_listed else each_photo(photos)
    found = in_threads(probes, ((name, _held(photo)) for name, photo in named))
    return track(found, "Photos", len(named)) if isinstance(named, list) else found


def answered(
    probes: Iterable[Probe], answers: Callable[[np.ndarray], Iterable[T]]
) -> Iterator[tuple[Probe, T | None]]:
    """Each with its answer, if it has a crop. `answers` takes a few crops at a time."""
    probes = iter(probes)
    while batch := list(itertools.islice(probes, _PROBES_AT_A_TIME)):
        crops = [probe.crop for probe in batch if probe.crop is not None]
        own = iter(answers(np.stack(crops)) if crops else ())
        yield from ((probe, None if probe.crop is None else next(own)) for probe in batch)


def _held(photo: Any) -> Any:
    """Decodes at once what its owner may close or overwrite before a thread gets to it."""
    try:
        return photo if isinstance(photo, str | bytes) else _decode(photo)
    except InputError as error:
        return error


def _aligned(image: Image.Image, framing: Framing) -> np.ndarray:
    if is_standard_crop(image.size, framing):
        return crop_face(image, eye_positions(Framing()), framing, refuse=True)
    return crop_whole(image, framing, refuse=True)


def _cropped(
    name: str, photo: Image.Image, points: np.ndarray, box: Box, framing: Framing
) -> Probe:
    if max(box[2] - box[0], box[3] - box[1]) < _LEAST_FACE:
        return Probe(name, box=box, error=f"the face is too small: under {_LEAST_FACE} pixels")
    try:
        return Probe(name, crop_face(photo, points, framing, refuse=True), box)
    except InputError as error:
        return Probe(name, box=box, error=str(error))


def require_crops(probes: Iterable[Probe]) -> np.ndarray:
    """The probes' crops, or an error that names the photos that have none."""
    crops, failures = [], []
    for probe in probes:
        if probe.crop is None:
            failures.append(f"{probe.file}: {probe.error}")
        else:
            crops.append(probe.crop)
    if failures:
        more = len(failures) - _FAILURES_SHOWN
        shown = [*failures[:_FAILURES_SHOWN], *[f"and {more:,} more"] * (more > 0)]
        raise InputError(f"{'; '.join(shown)}; leave out or replace each such photo")
    if not crops:
        raise InputError("no photos were given")
    return np.stack(crops)


def each_photo(photos: Photos) -> Iterator[tuple[str, Photo]]:
    """With its name. A folder gives those in it, and a path becomes text."""
    is_one_array = (
        isinstance(photos, np.ndarray)
        and photos.dtype.kind not in "UO"
        and (photos.ndim < 3 or (photos.ndim == 3 and photos.shape[-1] <= 4))
    )
    is_one = is_one_array or isinstance(photos, str | os.PathLike) or _is_in_memory(photos)
    listed: Any = [photos] if is_one else photos
    for place, photo in enumerate(listed):
        if not isinstance(photo, str | os.PathLike):
            name = getattr(photo, "filename", None) or getattr(photo, "name", None)
            yield name if isinstance(name, str) else f"photo {place}", photo
            continue
        path = local_path(photo)
        files = [path / name for name in list_files(path)] if os.path.isdir(path) else []  # noqa: PTH112
        inside = [str(file) for file in files if is_photo(file.name) or is_misnamed_photo(file)]
        yield from [(file, file) for file in inside] or [(os.fspath(photo), str(path))]


def _is_in_memory(photo: object) -> bool:
    return isinstance(photo, bytes | bytearray | memoryview | Image.Image) or hasattr(photo, "read")


def _decode(photo: Any) -> Image.Image:
    if isinstance(photo, str | os.PathLike):
        if os.path.isdir(photo):  # noqa: PTH112 (Path's raises for a name that is too long)
            raise InputError("the folder holds no photos")
        return read_photo(Path(photo))
    if isinstance(photo, bytes | bytearray | memoryview):
        return read_photo(io.BytesIO(photo))
    if _is_in_memory(photo):
        return read_photo(photo)
    pixels = np.asarray(photo)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    shaped = pixels.ndim == 2 or pixels.shape[2:] in ((3,), (4,))
    if pixels.dtype != np.uint8 or not shaped or not pixels.size:
        raise InputError(f"an array must be uint8 [H, W, 3], not {pixels.dtype} {pixels.shape}")
    return read_photo(Image.fromarray(pixels))
