"""One fold, end to end: train, calibrate, score on the held-out people, and store the model."""

import dataclasses
import os
from pathlib import PurePath
from typing import Any

import numpy as np

from age_datasets import Faces
from age_datasets.errors import Damaged
from age_datasets.matching.thresholds import require_measurable
from age_datasets.progress import say
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import Lineage
from ordcon_jax.evaluation.aged_views import view_source
from ordcon_jax.evaluation.ancestry import Parent, refuse_seen
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.results import read_result, with_image_note, write_result
from ordcon_jax.evaluation.scoring import score_split
from ordcon_jax.evaluation.splits import Plan, split_fingerprint, write_split
from ordcon_jax.inference.bundle import DESCRIPTION_FILE, read_bundle, write_bundle
from ordcon_jax.inference.card import terms_of
from ordcon_jax.inference.model import backbone_inputs
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.checkpoints import open_checkpoints
from ordcon_jax.training.engine.loop import run_stages
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.examples import TrainingData
from ordcon_jax.training.tasks.calibration import Calibration
from ordcon_jax.training.tasks.identity import IdentityTask
from ordcon_jax.training.tasks.ordered import AgeTask


def train(data: Data, config: Config, out: str | os.PathLike[str]) -> dict[str, Any]:
    """Train `config.fold` into the folder `out`, or resume it there, and return its result."""
    config.check()
    run = Run(out)
    plan = Plan(data, config, run)
    return train_split(plan.data, plan.split(config.fold, run), plan.config, run)


def train_split(data: Data, split: Split, config: Config, run: Run) -> dict[str, Any]:
    faces = data.faces
    faces.require_ages()
    if config.task == "identity":
        faces.require_people()
    parent, views = Parent.read(config.init_from, faces), view_source(data, split, config)
    # A run that the first release began goes on, and its result tells what it has seen.
    is_checked = data.edition > 1
    if is_checked:
        refuse_seen(parent.lineage, faces, split, f"the model in {config.init_from}", "--init-from")
        refuse_seen(
            views.lineage, faces, split, f"the generator in {config.views_from}", "--views-from"
        )
    record = data.record(
        split=split_fingerprint(split), views=views.fingerprint, init_from=parent.fingerprint
    )
    with run.claimed("train", config, record):
        if finished := hosts.on_leader(lambda: _finished_result(run, faces)):
            return finished | {"resumed_from_step": finished["steps"]}
        write_split(run, split, faces, np.union1d(split.train, split.validation))
        inputs = backbone_inputs(config.backbone, faces)
        arrays = TrainingData(
            inputs, faces.ages, faces.people, split.train, split.validation, views.make(run)
        )
        task = {"age": AgeTask, "identity": IdentityTask}[config.task](config, arrays)
        calibration = Calibration(task) if isinstance(task, IdentityTask) else None
        if calibration and is_checked:
            require_measurable(config.false_accept_rate, calibration.pairs)
        outcome = run_stages(task.stages(), task.initialise, run, config)

        own = Lineage.of(faces, split.train, split.validation)
        model = dataclasses.replace(
            task.finish(outcome.variables, faces.framing),
            threshold=calibration.threshold(outcome.variables, run) if calibration else None,
            lineage=own | parent.lineage | views.lineage,
        )
        scores, measured = score_split(model, faces, split)
        measured |= {"protocol": config.protocol, "fold": config.fold}
        result = (
            measured
            | model.details
            | {
                "steps": sum(length.steps for length in task.lengths.values()),
                "batch_size": task.lengths["pretrain"].batch_size,
                "chosen_step": outcome.chosen_step,
            }
        )
        details = model.details | _provenance(config, faces, split, parent) | {"measured": measured}

        def store() -> None:
            write_bundle(dataclasses.replace(model, details=details), run.model)
            write_result(run, result, scores)

        hosts.on_leader(store)
        return result | {"resumed_from_step": outcome.resumed_from_step}


def _finished_result(run: Run, faces: Faces) -> dict[str, Any] | None:
    """None where there is work left, which includes making damaged files again."""
    if not (run.result_file.exists() and (run.model / DESCRIPTION_FILE).exists()):
        return None
    try:
        read_bundle(run.folder)
        result = read_result(run)[0]
    except Damaged as damage:
        if not open_checkpoints(run.checkpoints).steps():
            raise
        say(f"{str(damage).rpartition(': ')[0]}; making it again from the last checkpoint")
        return None
    return with_image_note(result, faces)


def _provenance(config: Config, faces: Faces, split: Split, parent: Parent) -> dict[str, Any]:
    """What a bundle says of its making. It gets shipped, so paths are cut to their last part."""
    imagenet = config.weights == "imagenet" and not config.init_from
    terms = (
        terms_of(faces.dataset, faces.framing.landmarks, config.backbone, imagenet) + parent.terms
    )
    shipped = dataclasses.replace(
        config,
        init_from=config.init_from and PurePath(config.init_from).name,
        views_from=config.views_from and PurePath(config.views_from).name,
        lists=tuple(PurePath(path).name for path in config.lists),
    )
    ages = faces.ages[split.train]
    return {
        "config": dataclasses.asdict(shipped),
        "terms": list(dict.fromkeys(terms)),
        "data": {
            "dataset": faces.dataset,
            "synthetic": faces.synthetic,
            "training_images": len(ages),
            "age_min": float(ages.min()),
            "age_max": float(ages.max()),
        },
    }
