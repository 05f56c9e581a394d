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
    points: tuple[Point, ...] | None = None  # as `crop_face` takes them
    part: str = ""
    value: float | None = None  # of a label other than age


Listed = Entry | Skipped


class Listing(NamedTuple):
    """`doubt` is as in `Faces`."""

    dataset: str
    entries: list[Entry]
    skipped: list[Skipped]
    doubt: str = ""

    @classmethod
    def of(cls, dataset: str, listed: list[Listed], doubt: str = "") -> "Listing":
        entries = [entry for entry in listed if isinstance(entry, Entry)]
        return cls(dataset, entries, [one for one in listed if isinstance(one, Skipped)], doubt)

    def with_people(self, people: list[str]) -> "Listing":
        pairs = zip(self.entries, people, strict=True)
        return self._replace(entries=[entry._replace(person=person) for entry, person in pairs])
