"""What a layout says about one image, before it is opened."""

from typing import NamedTuple

from age_datasets.faces import Skipped

Point = tuple[float, float]


class Entry(NamedTuple):
    file: str
    path: str
    age: float | None = None
    person: str = ""
    gender: str = ""
    ethnicity: str = ""
    eyes: tuple[Point, Point] | None = None


Listed = Entry | Skipped
