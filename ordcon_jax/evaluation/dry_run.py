"""What `train` or `crossval` would do, need and take, with all of their checks and no training."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from age_datasets.results import Json, Record
from ordcon_jax.evaluation.crossval import fold_runs
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import Fold, plan
from ordcon_jax.settings import flat
from ordcon_jax.training.chunking import Room, kept_chunks
from ordcon_jax.training.config import Config, Rehearsal
from ordcon_jax.training.engine import hosts, memory
from ordcon_jax.training.engine.metrics_log import tensorboard_writer
from ordcon_jax.training.engine.run import Kind, Run
from ordcon_jax.training.examples import Examples, Repeated
from ordcon_jax.training.forecast import StageForecast, forecast, forecast_whole, seconds_per_row
from ordcon_jax.training.frozen import FrozenTrunk
from ordcon_jax.training.presets import Recipe
from ordcon_jax.training.tasks import TASKS
from ordcon_jax.training.tasks.base import Task, precision_of

_FEATURES_COMPUTED = 64  # of a frozen trunk; they stand for all the others


@dataclasses.dataclass(frozen=True)
class Plan(Record):
    """All but `folds` and `seconds` is of the first fold.

    Attributes:
        split: The rows of each part.
        measured_on: The devices that compiled and timed the steps.
        seconds: Of all folds, without compiling. None if a step does not fit those devices.
    """

    config: Json
    folds: int
    split: dict[str, int]
    precision: str
    devices: int
    device_memory_bytes: int
    measured_on: str
    stages: list[StageForecast]
    seconds: float | None


def dry_run(
    data: Data, config: Config, out: str | os.PathLike[str], kind: Kind, asked: Rehearsal
) -> Plan:
    """`kind` is "train" or "crossval". The source is prepared, and `out` stays as it is."""
    whole = Run(out)
    recipe, folds = plan(data, config, whole, kind, asked.plan_images)
    runs = [(recipe, whole)]
    if kind == "crossval":
        whole.check_claim(kind, recipe.config, folds.data.record())
        runs = list(fold_runs(whole, recipe, len(folds.protocol)))

    def checked(own: Recipe, run: Run) -> Fold:
        fold = Fold.open(folds.data, folds.split(own.config.splitting.fold, run), own)
        if run is whole or hosts.on_leader(run.folder.exists):
            run.check_claim("train", own.config, fold.record)
        return fold

    fold, run = checked(*runs[0]), runs[0][1]
    for later in runs[1:]:
        checked(*later)
    if recipe.config.operations.tensorboard:
        tensorboard_writer()

    devices, room = asked.plan_devices or jax.device_count(), Room.here()
    if asked.plan_memory:
        room = Room(asked.plan_memory * 1e9, asked.plan_memory * 1e9 * memory.ACCELERATOR_SHARE)
    growth = (asked.plan_images or len(data.faces)) / len(data.faces)
    examples = fold.examples(fold.views.stand_in())
    examples = _grown(examples, growth) if asked.plan_images else examples
    task, frozen_seconds = _task(fold, examples)
    if fold.data.edition > 1:
        task.check_promises()

    variables, kept = task.initialise(), kept_chunks(task, run)
    stages = [
        forecast(task, variables, name, devices, room, kept.get(name))
        for name, length in task.lengths.items()
        if length.steps
    ]
    tested = round(len(fold.split.test) * growth)
    per_row = seconds_per_row(
        task.learner.encoder, lambda rows: task.features(variables, rows), examples.train
    )
    trainings = [task, *task.reruns()]
    encoded = sum(one.encoded_rows for one in trainings)
    encoding = per_row * (encoded + (tested or len(examples.validation)))
    steps = {s.name: sum(t.lengths[s.name].steps for t in trainings) for s in stages}
    if generator := fold.views.generator(run):
        stages[:0] = [forecast_whole(generator.stages()[0], generator.initialise(), devices)]
    seconds = None
    if all(stage.step_seconds for stage in stages):
        training = sum(steps.get(s.name, s.steps) * (s.step_seconds or 0) for s in stages)
        shared = (len(runs) * encoding + frozen_seconds) * jax.device_count() / devices
        seconds = len(runs) * training + shared
    return Plan(
        {"preset": recipe.config.preset} | flat(recipe.config),
        len(runs),
        {"train": len(examples.train), "validation": len(examples.validation), "test": tested},
        precision_of(recipe),
        devices,
        int(room.total),
        hosts.devices(),
        stages,
        seconds,
    )


def _task(fold: Fold, examples: Examples) -> tuple[Task, float]:
    """With the time that any frozen trunk takes for its features."""
    recipe, parent = fold.recipe, fold.parent.model
    if not (frozen := FrozenTrunk.if_asked(recipe, examples, parent)):
        return TASKS[recipe.config.task](recipe, examples, parent), 0.0
    some, counts = frozen.features(examples.inputs[examples.train[:_FEATURES_COMPUTED]]), []

    def stand_in(inputs: Any, _: Path | None) -> np.ndarray:
        counts.append(len(inputs))
        return some[np.arange(len(inputs)) % len(some)]

    task = TASKS[recipe.config.task](*frozen.for_adapter(stand_in))
    per_row = seconds_per_row(
        frozen.encoder, lambda rows: frozen.features(examples.inputs[rows]), examples.train
    )
    return task, per_row * sum(counts)


def _grown(examples: Examples, growth: float) -> Examples:
    """As if the rows were `growth` times as many, each copy of other people."""
    count, copies = len(examples.labels), np.arange(int(np.ceil(growth)))

    def repeated(rows: np.ndarray) -> np.ndarray:
        return (count * copies[:, None] + rows).ravel()[: max(1, round(len(rows) * growth))]

    train, views = repeated(examples.train), examples.views
    people = np.char.add(copies.repeat(count).astype(str), np.tile(examples.groups, len(copies)))
    return dataclasses.replace(
        examples,
        inputs=Repeated(examples.inputs, count * len(copies)),
        labels=np.tile(examples.labels, len(copies)),
        groups=people,
        train=train,
        validation=repeated(examples.validation),
        views=views
        and dataclasses.replace(views, rows=views.rows[np.arange(len(train)) % len(views.rows)]),
        kept_in=(),
    )
