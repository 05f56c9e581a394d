"""Settings that decide what a prepared data set contains, and how it is split."""

import dataclasses
from typing import ClassVar, Literal

SYNTHETIC = "synthetic"
NUMBERS = "numbers"
NOBODY = "none"  # as `person_column`
AGE = "age"

DatasetName = Literal[
    "fgnet", "morph", "agedb", "cacd", "utkface", "csv", "folders", "photos", "numbers"
]
ProtocolName = Literal[
    "kfold",
    "lopo",
    "loio",
    "all",
    "lists",
    "agedb",
    "morph-i",
    "morph-ii",
    "morph-iii",
    "morph-id-1",
    "morph-id-2",
]
Landmarks = Literal["68", "5", "none"]
Fill = Literal["edge", "grey", "black"]
AlignBy = Literal["eyes", "five"]


@dataclasses.dataclass(frozen=True)
class Framing:
    """Where the eyes lie in a crop. The distance and height are fractions of its side.

    The defaults are the standard framing. It is close to UTKFace's crop and to dlib's own, so that
    neither needs much padding.

    Attributes:
        fill: What stands where the crop leaves the photo: its border, repeated, grey or black.
        align_by: With "five", the nose and the mouth's corners count too, where they are known.
            All five then come as near as they can to ArcFace's places about those eyes.
    """

    size: int = 128
    eye_distance: float = 0.36
    eye_height: float = 0.33
    landmarks: Landmarks = "68"
    fill: Fill = "edge"
    align_by: AlignBy = "eyes"

    @property
    def marks(self) -> list[object]:
        """For fingerprints that are stored: a new field may join only where it has a new value."""
        marks = [self.size, self.eye_distance, self.eye_height, self.landmarks, self.fill]
        return marks + [self.align_by] * (self.align_by != "eyes")


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """How to read a source."""

    dataset: DatasetName | None = None
    """The kind of source. Recognised from its file names when left out."""
    landmarks: Landmarks = "68"
    """dlib's model: 68 (the paper's; no commercial use), 5 (public domain), none if aligned."""
    keep_people: str | None = None
    """A text file of people to keep, one per line."""
    one_per_age: bool = False
    """Keep one image of each person at each age."""
    person_column: str | None = None
    """The column or .npz key that names people; `folder` for each photo's; `none` for no people."""
    label: str | None = None
    """The numeric column or .npz key to learn, in place of age."""
    drop_columns: tuple[str, ...] = ()
    """Columns of a table of numbers that are no inputs."""

    first_edition: ClassVar[bool] = False

    @property
    def framing(self) -> Framing:
        return Framing(landmarks=self.landmarks)

    @property
    def is_of_ages(self) -> bool:
        return (self.label or AGE).strip().casefold() == AGE

    @property
    def label_name(self) -> str:
        return AGE if self.is_of_ages else str(self.label).strip()


class FirstEdition(DataOptions):
    """Reads a source as the first release did, which a run that it stored has to see again."""

    first_edition = True
