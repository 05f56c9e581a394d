"""One fold, end to end: train, calibrate, score on the held-out people, and store the model."""

import dataclasses
import os
from pathlib import PurePath
from typing import Any

import numpy as np

from age_datasets import Faces
from age_datasets.files import read_json, write_json
from age_datasets.protocols import Split
from ordcon_jax.evaluation.aged_views import view_source
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.scoring import score_split, write_scores
from ordcon_jax.evaluation.splits import split_fingerprint, write_split
from ordcon_jax.inference.bundle import DESCRIPTION_FILE, read_bundle, write_bundle
from ordcon_jax.inference.card import terms_of
from ordcon_jax.inference.model import backbone_inputs
from ordcon_jax.training import hosts
from ordcon_jax.training.age_task import AgeTask
from ordcon_jax.training.config import Config
from ordcon_jax.training.data import TrainingData
from ordcon_jax.training.identity_task import IdentityTask
from ordcon_jax.training.loop import run_stages
from ordcon_jax.training.run import Run


def train(data: Data, config: Config, out: str | os.PathLike[str]) -> dict[str, Any]:
    """Train `config.fold` into the folder `out`, or resume it there, and return its result."""
    config.check()
    return train_split(data, data.protocol(config)[config.fold], config, Run(out))


def train_split(data: Data, split: Split, config: Config, run: Run) -> dict[str, Any]:
    faces = data.faces
    faces.require_ages()
    if config.task == "identity":
        faces.require_people()
    views = view_source(data, split, config)
    record = data.record(split=split_fingerprint(split), views=views.fingerprint)
    with run.claimed("train", config, record):
        finished = hosts.on_leader(lambda: _finished_result(run))
        if finished:
            return finished | {"resumed_from_step": finished["steps"]}
        write_split(run, split, faces, np.union1d(split.train, split.validation))
        inputs = backbone_inputs(config.backbone, faces)
        arrays = TrainingData(
            inputs, faces.ages, faces.people, split.train, split.validation, views.make(run)
        )
        task = {"age": AgeTask, "identity": IdentityTask}[config.task](config, arrays)
        outcome = run_stages(task.stages(), task.initialise, run, config)

        model = task.finish(outcome.variables, faces.framing)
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
        details = model.details | _provenance(config, faces, split) | {"measured": measured}

        def store() -> None:
            write_bundle(dataclasses.replace(model, details=details), run.model)
            write_scores(run.scores_file, scores)
            write_json(run.result_file, result)  # last: it marks the run as finished

        hosts.on_leader(store)
        return result | {"resumed_from_step": outcome.resumed_from_step}


def _finished_result(run: Run) -> dict[str, Any] | None:
    parts = (run.result_file, run.scores_file, run.model / DESCRIPTION_FILE)
    return read_json(run.result_file) if all(path.exists() for path in parts) else None


def _provenance(config: Config, faces: Faces, split: Split) -> dict[str, Any]:
    """What a bundle says of its making. It gets shipped, so paths are cut to their last part."""
    imagenet = config.weights == "imagenet" and not config.init_from
    terms = terms_of(faces.dataset, faces.framing.landmarks, config.backbone, imagenet)
    if config.init_from:
        terms += read_bundle(config.init_from).details["terms"]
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
