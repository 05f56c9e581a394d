"""What a model says of its making."""

import dataclasses

from age_datasets.results import Json, Record, if_known


@dataclasses.dataclass(frozen=True)
class TrainedOn:
    dataset: str
    synthetic: bool
    training_rows: int
    label_min: float
    label_max: float
    label_median: float | None
    extra_rows: int = 0


@dataclasses.dataclass(frozen=True)
class CalibratedOn:
    dataset: str
    rows: int


@dataclasses.dataclass(frozen=True)
class Details(Record):
    """A model gets shipped, so paths in it are cut to their last part.

    Attributes:
        config: Every setting, by its flat name.
        terms: Those that it inherits from its data and weights.
        validation: The scores that chose it.
        readout: The kind that they chose, for an ordered label.
        measured: The JSON of its result on held-out rows.
        calibrated_on: The sample that gave its intervals or threshold, if validation did not.
    """

    config: Json
    data: TrainedOn
    terms: tuple[str, ...]
    validation: dict[str, float]
    readout: str | None = None
    measured: Json = dataclasses.field(default_factory=dict)
    calibrated_on: CalibratedOn | None = if_known()
