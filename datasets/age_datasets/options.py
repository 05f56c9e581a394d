"""Settings that decide what a prepared data set contains, and how it is split."""

import dataclasses
from typing import ClassVar, Literal, Self, get_args

from age_datasets.errors import InputError

SYNTHETIC = "synthetic"
NUMBERS = "numbers"
NOBODY = "none"  # as `person_column`
AGE = "age"
NO_DETECTOR = "this model looks for no faces: leave out `landmarks`"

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
Detectors = Literal["yunet", "68", "5"]
Landmarks = Literal[Detectors, "none"]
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
    landmarks: Landmarks = "yunet"
    fill: Fill = "edge"
    align_by: AlignBy = "eyes"

    @property
    def marks(self) -> list[object]:
        """For fingerprints that are stored: a new field may join only where it has a new value."""
        points = "68" if self.landmarks == "yunet" else self.landmarks  # it is corrected to those
        marks = [self.size, self.eye_distance, self.eye_height, points, self.fill]
        return marks + [self.align_by] * (self.align_by != "eyes")

    def found_by(self, landmarks: Detectors) -> Self:
        """The same crops through another detector."""
        if landmarks not in (names := get_args(Detectors)):
            raise InputError(f"`landmarks` must be one of {', '.join(names)}, not {landmarks!r}")
        if self.landmarks == "none":
            raise InputError(NO_DETECTOR)
        return dataclasses.replace(self, landmarks=landmarks)


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """How to read a source."""

    dataset: DatasetName | None = None
    """The kind of source. Recognised from its file names when left out."""
    landmarks: Literal["auto", Landmarks] = "auto"
    """What finds faces: YuNet, or dlib's 68 points (the paper's; no commercial use) or its 5. With
    none, the images are aligned already. auto is a run's own, or else YuNet, or 68 under the
    paper's preset."""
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
        return Framing() if self.landmarks == "auto" else Framing(landmarks=self.landmarks)

    @property
    def settled(self) -> Self:
        """With its detector named, as it is stored."""
        return dataclasses.replace(self, landmarks=self.framing.landmarks)

    @property
    def is_of_ages(self) -> bool:
        return (self.label or AGE).strip().casefold() == AGE

    @property
    def label_name(self) -> str:
        return AGE if self.is_of_ages else str(self.label).strip()


class FirstEdition(DataOptions):
    """Reads a source as the first release did, which a run that it stored has to see again."""

    first_edition = True
