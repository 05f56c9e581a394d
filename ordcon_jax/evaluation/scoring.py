"""Scoring a model of any task, and what must be said beside its figures."""

import dataclasses
from typing import Literal

from age_datasets import Faces
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import Lineage
from age_datasets.protocols.split import Overlap, by_image_note, counted, join_notes
from age_datasets.results import Json, Record, if_known
from ordcon_jax.evaluation.extra import ExtraCount
from ordcon_jax.evaluation.identity_scores import IDENTITY
from ordcon_jax.evaluation.ordered_scores import ORDERED
from ordcon_jax.evaluation.scorer import Scorer

SCORERS: dict[str, Scorer] = {"ordered": ORDERED, "identity": IDENTITY}

_NAMESAKES = (
    "test images have a person number that an earlier model's data also uses, and are taken to "
    "show somebody else because the two share no photo"
)
_INCOMPLETE = (
    "the model, or one that it began from, does not list its training images, so not all overlap "
    "could be checked"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Context(Record):
    """What was scored. `skipped` counts the rows of the source that could not be used."""

    dataset: str
    synthetic: bool
    skipped: int
    protocol: str | None = if_known()
    fold: int | None = if_known()
    backbone: str | None = if_known()
    objective: str | None = if_known()
    evaluated_on: Literal["test", "validation"]
    overlap: Overlap
    note: str
    extra_data: ExtraCount | None = if_known()

    @classmethod
    def of(cls, lineage: Lineage | None, faces: Faces, split: Split) -> "Context":
        """A split without training rows is another set, and is checked by the lineage alone."""
        lineage = lineage or Lineage()
        found, own, is_own = lineage.find_in(faces), split.overlap(faces), bool(len(split.train))
        # Over a run's own split, only an ancestor's people can be namesakes.
        people = found.people if is_own else found.people | found.namesakes
        return cls(
            dataset=faces.dataset,
            synthetic=faces.synthetic,
            skipped=len(faces.skipped),
            evaluated_on="test" if len(split.test) else "validation",
            overlap=Overlap(
                max(own.person, int(people[split.test].sum())),
                max(own.image, int(found.images[split.test].sum())),
            ),
            note=join_notes(
                split.note,
                by_image_note(faces),
                counted((found.namesakes & ~people)[split.test].sum(), _NAMESAKES),
                "" if lineage.complete else _INCOMPLETE,
            ),
        )

    @classmethod
    def pooled(cls, folds: list["Context"]) -> "Context":
        """The counts of extra data are the highest that any fold has."""
        notes = dict.fromkeys(note for fold in folds for note in fold.note.split("; "))
        overlaps = [fold.overlap for fold in folds]
        overlap = Overlap(sum(one.person for one in overlaps), sum(one.image for one in overlaps))
        counts = [dataclasses.astuple(fold.extra_data) for fold in folds if fold.extra_data]
        extra = ExtraCount(*map(max, zip(*counts, strict=True))) if counts else None
        return dataclasses.replace(
            folds[0], fold=None, overlap=overlap, note=join_notes(*notes), extra_data=extra
        )

    @classmethod
    def worst(cls, models: list["Context"]) -> "Context":
        """Of several models on the same rows: all their caveats, and what else they agree on."""
        counts = zip(*(dataclasses.astuple(one.overlap) for one in models), strict=True)
        agreed: Json = {
            name: getattr(models[0], name) if len({getattr(m, name) for m in models}) == 1 else None
            for name in ("protocol", "backbone")
        }
        return dataclasses.replace(
            cls.pooled(models),
            overlap=Overlap(*map(max, counts)),
            evaluated_on=max(one.evaluated_on for one in models),
            **agreed,
        )

    def made_by(self, settings: Json) -> "Context":
        return dataclasses.replace(
            self, backbone=settings["backbone"], objective=settings["objective"]
        )

    def with_image_note(self, faces: Faces) -> "Context":
        """The first release's results do not say that they were split by image."""
        note = by_image_note(faces)
        return (
            self
            if note in self.note
            else dataclasses.replace(self, note=join_notes(self.note, note))
        )
