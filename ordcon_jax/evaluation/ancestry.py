"""What a run inherits from a model or a generator, and the refusal of one that saw too much."""

import contextlib
import dataclasses
import os
from typing import NamedTuple

import numpy as np

from age_datasets import Faces, InputError
from age_datasets.protocols import Protocol, Split
from age_datasets.protocols.lineage import PUBLIC_SETS, UNKNOWN, Lineage
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.splits import read_split
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.fingerprints import weights_fingerprint


class Parent(NamedTuple):
    """The model of `init_from`, as a run needs to know it."""

    model: FlaxModel | None = None
    lineage: Lineage = Lineage()
    fingerprint: str = ""

    @classmethod
    def read(cls, path: str | None, faces: Faces) -> "Parent":
        if path is None:
            return cls()
        model = read_bundle(path)
        lineage = lineage_of(model, path, faces)
        if lineage == UNKNOWN and model.details.data.dataset == faces.dataset in PUBLIC_SETS:
            raise InputError(
                f"{path} was trained on {faces.dataset} too, and does not say on which people: "
                "give `init_from` its run, or a bundle exported from that run again"
            )
        return cls(model, lineage, weights_fingerprint(model.variables))


def lineage_of(model: FlaxModel, path: str | os.PathLike[str], faces: Faces) -> Lineage:
    """The first release stored none, so one is made from what is left of its training."""
    if model.lineage is None:
        return _split_again(model, faces) or UNKNOWN
    run, learned = Run(path), model.lineage.learned
    lacks_marks = learned and not learned[0].marks and model.framing
    if lacks_marks and run.record_file.exists():
        with contextlib.suppress(InputError):  # without its data, exact copies are still known
            split, own = read_split(run), Data.reopen(run.record().data).faces
            return model.lineage | Lineage.of(own, split.train, split.validation)
    return model.lineage


def _split_again(model: FlaxModel, faces: Faces) -> Lineage | None:
    """A bundle's lineage, if its protocol on this data gives just the figures that it notes."""
    config, data, measured = model.details.config, model.details.data, model.details.measured
    with contextlib.suppress(InputError, KeyError, TypeError):
        split = Protocol(
            dataclasses.replace(faces, digests=faces.exact_hashes, doubt=""),
            config["protocol"],
            seed=config["seed"],
            validation_fraction=config["validation_fraction"],
        )[config["fold"]]
        ages, scored = faces.labels[split.train], getattr(split, measured["evaluated_on"])
        noted = data.training_rows, data.label_min, data.label_max, measured["images"]
        error = np.abs(faces.labels[scored] - np.median(ages)).mean()
        is_same = np.isclose(error, measured.get("baseline_mae", error))
        if is_same and np.allclose((len(ages), ages.min(), ages.max(), len(scored)), noted):
            lineage = Lineage.of(faces, split.train, split.validation)
            return dataclasses.replace(lineage, complete=not config["init_from"])
    return None


def refuse_seen(lineage: Lineage, faces: Faces, split: Split, what: str, setting: str) -> None:
    """It may have been validated on the run's validation people, and may know whatever the run's
    own protocol puts in training."""
    own = np.union1d(split.train, split.validation)
    for part, rows, trained in (
        ("test", split.test, own),
        ("validation", split.validation, split.train),
    ):
        found = lineage.find_in(faces, learned_only=part == "validation")
        images = found.images & ~np.isin(faces.digests, faces.digests[trained])
        people = found.people & ~np.isin(faces.people, faces.people[trained])
        if len(seen := rows[(images | people)[rows]]):
            raise InputError(
                f"{what} has seen people whom this run holds out: {len(seen):,} of its {part} "
                f"images, such as {faces.files[seen[0]]}. Train it with the same protocol, fold, "
                f"seed and validation fraction, or on other people, or drop `{setting}`"
            )
