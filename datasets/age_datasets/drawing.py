"""Synthetic faces, drawn by code, whose shape and texture depend on age and person."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from age_datasets.threads import in_threads

PHOTO_SIZE = 192
_CANVAS = 2 * PHOTO_SIZE  # drawn large and shrunk, for smooth edges


class DrawnFace(NamedTuple):
    photo: Image.Image
    eyes: np.ndarray


class _Pen:
    """Draws in face units: the eyes are at (-0.5, 0) and (0.5, 0), and y points down."""

    def __init__(self, image: Image.Image, origin: complex, unit: complex) -> None:
        self.draw = ImageDraw.Draw(image, "RGBA")
        self.origin, self.unit = origin, unit

    def place(self, points: np.ndarray) -> list[tuple[float, float]]:
        return [(point.real, point.imag) for point in self.origin + self.unit * points]

    def oval(self, centre: complex, width: float, height: float, colour: tuple[int, ...]) -> None:
        self.draw.polygon(self.place(_arc(centre, width, height, 0, 2)), fill=colour)

    def line(self, points: np.ndarray, thickness: float, colour: tuple[int, ...]) -> None:
        width = max(1, round(thickness * abs(self.unit)))
        self.draw.line(self.place(points), fill=colour, width=width, joint="curve")


def _arc(centre: complex, width: float, height: float, start: float, stop: float) -> np.ndarray:
    """Part of an ellipse, between two angles given in half turns."""
    angles = np.pi * np.linspace(start, stop, 28)
    return centre + width * np.cos(angles) + 1j * height * np.sin(angles)


def _colour(rgb: np.ndarray, opacity: float = 1.0) -> tuple[int, ...]:
    return (*np.clip(rgb, 0, 255).astype(int).tolist(), round(255 * opacity))


class _Looks:
    """What stays with a person for life."""

    def __init__(self, person: int) -> None:
        rng = np.random.default_rng([1, person])
        self.skin = np.array([240, 200, 175]) * rng.uniform(0.6, 1.03) + rng.normal(0, 7, 3)
        self.hair = np.array([120, 80, 45]) * rng.uniform(0.15, 1.4) + rng.normal(0, 10, 3)
        self.iris = rng.uniform(10, 120, 3)
        self.lips = self.skin * [0.8, 0.5, 0.55] + rng.normal(0, 10, 3)
        self.width, self.length, self.eye, self.nose, self.mouth = rng.uniform(0.88, 1.12, 5)
        self.brow = rng.uniform(0.04, 0.11)
        self.moles = rng.uniform(-0.7, 0.7, 3) + 1j * rng.uniform(0.25, 1.0, 3)


def draw_face(person: int, age: float, shot: int = 0) -> DrawnFace:
    """Draw a person at an age. `shot` varies pose, light and background."""
    looks = _Looks(person)
    rng = np.random.default_rng([2, person, round(age * 10), shot])
    grown = 1 - np.exp(-age / 9)
    worn = float(np.clip((age - 18) / 55, 0, 1))

    image = Image.new("RGB", (_CANVAS, _CANVAS), _colour(rng.uniform(90, 230, 3))[:3])
    origin = _CANVAS * (complex(0.5, 0.42) + complex(*rng.normal(0, 0.015, 2)))
    unit = _CANVAS * rng.uniform(0.21, 0.24) * np.exp(1j * rng.normal(0, 0.06))
    length = looks.length * (1.3 + 0.5 * grown + 0.08 * worn)
    _draw_head(_Pen(image, origin, unit), looks, length, grown, worn)
    image = image.filter(ImageFilter.GaussianBlur(4))
    pen = _Pen(image, origin, unit)
    _draw_features(pen, looks, length, grown, worn, smile=rng.uniform(0, 0.08))
    _draw_wrinkles(pen, looks, length, worn)

    pixels = np.asarray(image.reduce(2)) * rng.uniform(0.85, 1.1)
    pixels += rng.normal(0, 2 + 4 * worn, (PHOTO_SIZE, PHOTO_SIZE, 1))
    eyes = np.array(pen.place(np.array([-0.5, 0.5]))) / 2 - 0.5
    return DrawnFace(Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)), eyes)


def _draw_head(pen: _Pen, looks: _Looks, length: float, grown: float, worn: float) -> None:
    width = looks.width * (1.12 - 0.08 * grown)
    shadow = _colour(looks.skin * 0.55, 0.45)
    hair = looks.hair + (205 - looks.hair) * worn**1.5
    pen.oval(1j * (length + 0.3), 0.65, 0.9, _colour(looks.skin * 0.7))
    pen.oval(-0.35j, width + 0.08 + 0.12 * grown, 1.2, _colour(hair))
    forehead = 1.25 - 0.35 * grown + 0.3 * worn
    outline = np.concatenate([_arc(0, width, length, 0, 1), _arc(0, width, forehead, 1, 2)])
    pen.draw.polygon(pen.place(outline), fill=_colour(looks.skin))
    for side in (-1, 1):
        pen.oval(side * 0.48 - 0.04j, 0.32, 0.18, shadow)
        pen.line(np.array([side * 0.17, side * 0.2 + 0.38j * length]), 0.07, shadow)
    pen.oval(0.43j * length, 0.26 * looks.nose, 0.07, shadow)
    pen.oval(0.76j * length, 0.25, 0.05, shadow)


def _draw_features(
    pen: _Pen, looks: _Looks, length: float, grown: float, worn: float, smile: float
) -> None:
    dark = _colour(looks.skin * 0.2)
    opening = looks.eye * (0.115 - 0.03 * grown - 0.02 * worn)
    brow = _colour(looks.hair * (0.6 + worn), 0.4 + 0.6 * grown)
    for side in (-1, 1):
        eye = side * 0.5
        pen.oval(eye, 0.21, opening, (225, 220, 215))
        pen.oval(eye, 0.095, min(opening, 0.095), _colour(looks.iris))
        pen.oval(eye, 0.04, 0.04, dark)
        pen.line(_arc(eye, 0.22, opening, 1, 2), 0.035, dark)
        pen.line(_arc(eye - 0.22j, 0.33, 0.12, 1.1, 1.9), looks.brow, brow)
        nostril = side * looks.nose * (0.09 + 0.04 * grown) + 0.41j * length
        pen.oval(nostril, 0.065, 0.035, _colour(looks.skin * 0.35))
    mouth, half_width = 0.65j * length, looks.mouth * (0.3 + 0.1 * grown)
    pen.oval(mouth, half_width, 0.12 - 0.05 * worn, _colour(looks.lips))
    pen.line(_arc(mouth - 0.5j * smile, half_width, smile, 0, 1), 0.03, dark)
    for mole in looks.moles:
        pen.oval(mole, 0.03, 0.03, _colour(looks.skin * 0.45))


def _draw_wrinkles(pen: _Pen, looks: _Looks, length: float, worn: float) -> None:
    for onset, height in ((0.1, -0.52), (0.35, -0.65), (0.6, -0.78)):
        crease = _colour(looks.skin * 0.5, float(np.clip(1.5 * (worn - onset), 0, 0.8)))
        pen.line(_arc(1j * height, 0.6, 0.05, 1.1, 1.9), 0.025, crease)
    crease = _colour(looks.skin * 0.5, 0.8 * worn)
    for side in (-1, 1):
        pen.line(_arc(side * 0.5 + 0.1j, 0.22, 0.12, 0.15, 0.85), 0.025, crease)
        fold = side * np.array([0.28, 0.46, 0.55]) + 1j * length * np.array([0.38, 0.52, 0.68])
        pen.line(fold, 0.035, crease)


def write_drawn_set(folder: Path, people: int = 60, photos_each: int = 12) -> None:
    """Write drawn faces in FG-NET's layout. Of each `.pts` file only the pupils mean anything."""
    for kind in ("images", "points"):
        (folder / kind).mkdir(parents=True)

    def write(person: int) -> None:
        for age in np.random.default_rng([3, person]).choice(70, photos_each, replace=False):
            photo, eyes = draw_face(person, age)
            name = f"{person:03}A{age:02}"
            photo.save(folder / "images" / f"{name}.JPG", quality=92)
            points = "".join(f"{x:.2f} {y:.2f}\n" for x, y in np.repeat(eyes, 34, axis=0))
            text = f"version: 1\nn_points: 68\n{{\n{points}}}\n"
            (folder / "points" / f"{name.lower()}.pts").write_text(text)

    list(in_threads(write, range(1, people + 1)))
