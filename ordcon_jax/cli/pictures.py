"""Copies of photos, with their faces' boxes and answers drawn on them."""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from age_datasets import InputError
from age_datasets.photos.decoding import read_photo
from age_datasets.results import Json
from age_datasets.storage.files import as_path, is_vacant, local_path, whole_or_nothing
from age_datasets.threads import in_threads
from ordcon_jax.formatting import printable

_ANSWERED, _REFUSED = "#ffd400", "#ff7a7a"
_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")  # Pillow's own has only ASCII
_LONGEST_CAPTION, _LONGEST_NAME = 60, 200


@dataclasses.dataclass(frozen=True)
class Drawing:
    """Pictures."""

    draw: str | None = None
    """A new or empty folder, which gets each photo with its boxes and answers drawn on it."""

    def pictures(self, photos: Sequence[str]) -> "Pictures | None":
        if self.draw is None:
            return None
        if (folder := local_path(self.draw)).exists() and not is_vacant(as_path(folder)):
            raise InputError(f"{self.draw} is not an empty folder: give `draw` a new one")
        paths = [as_path(local_path(photo)) for photo in photos]
        top = os.path.commonpath([path if os.path.isdir(path) else path.parent for path in paths])  # noqa: PTH112
        return Pictures(folder, top)


@dataclasses.dataclass(frozen=True)
class Pictures:
    """Each photo's place under `folder` is its own under `top`."""

    folder: Path
    top: str

    def drawing(self, rows: Iterable[Json], caption: Callable[[Json], str]) -> Iterator[Json]:
        """The same rows, each with the `picture` that it was drawn on, if its photo is readable."""

        def draw(job: tuple[str, Path, list[Json]]) -> list[Json]:
            file, path, faces = job
            try:
                photo = read_photo(local_path(file))
            except InputError:
                return faces
            for face in faces:
                _mark(photo, face, face.get("error") or caption(face))
            path.parent.mkdir(parents=True, exist_ok=True)
            with whole_or_nothing(path) as partial:
                photo.info = {}
                photo.save(partial, "JPEG", quality=90)
            return [face | {"picture": str(path)} for face in faces]

        taken: set[str] = set()
        photos = itertools.groupby(rows, lambda row: row["file"])
        jobs = ((file, self._place(file, taken), list(faces)) for file, faces in photos)
        return itertools.chain.from_iterable(in_threads(draw, jobs))

    def _place(self, file: str, taken: set[str]) -> Path:
        """`a.png` and `a.jpg` must not share one, nor, on a Mac, `A.jpg`."""
        own = self.folder / os.path.relpath(as_path(local_path(file)), self.top)
        own = self.folder / "photo" if own == self.folder else own
        stem = os.fsdecode(os.fsencode(own.stem)[:_LONGEST_NAME])
        names = (f"{stem}{f'-{count}' * (count > 1)}.jpg" for count in itertools.count(1))
        path = next(p for p in map(own.with_name, names) if str(p).casefold() not in taken)
        taken.add(str(path).casefold())
        return path


def _mark(photo: Image.Image, face: Json, text: str) -> None:
    """The caption goes under the box, or as near as the photo's edges allow."""
    left, top, right, bottom = face.get("box") or (0, 0, photo.width, 0)
    pen, colour = ImageDraw.Draw(photo), _REFUSED if "error" in face else _ANSWERED
    size = max(11, min((right - left) // 8, max(photo.size) // 30), max(photo.size) // 150)
    if face.get("box"):
        pen.rectangle((left, top, right, bottom), outline=colour, width=max(2, size // 7))
    text, font, margin = printable(text)[:_LONGEST_CAPTION], _font(size), size // 4
    width, height = round(pen.textlength(text, font)) + 2 * margin, size + 2 * margin
    x, y = max(min(left, photo.width - width), 0), max(min(bottom, photo.height - height), 0)
    pen.rectangle((x, y, x + width, y + height), colour)
    pen.text((x + margin, y + height / 2), text, "black", font, "lm")


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return (
        ImageFont.truetype(path, size) if (path := _font_file()) else ImageFont.load_default(size)
    )


@functools.cache
def _font_file() -> str | None:
    for name in _FONTS:
        with contextlib.suppress(OSError):
            return str(ImageFont.truetype(name).path)
    return None
