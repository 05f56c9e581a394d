"""The memory and the time that a task's training will take, from a few trial steps."""

import copy
import dataclasses
import math
import time
from collections.abc import Callable

import jax
import numpy as np

from age_datasets import InputError
from age_datasets.threads import prefetched
from ordcon_jax.inference.encoding import rows_at_a_time
from ordcon_jax.models.encoder import Encoder
from ordcon_jax.training.chunking import Room, fit_stage
from ordcon_jax.training.engine import hosts, memory
from ordcon_jax.training.engine.batches import per_device
from ordcon_jax.training.engine.loop import Stage
from ordcon_jax.training.engine.steps import Variables, make_step, starting_state
from ordcon_jax.training.tasks.base import Length, Task

_TIMED_SECONDS, _MOST_TIMED = 3.0, 30
_TOO_SLOW_TO_REPEAT = 20.0  # seconds
_GATHERED_COPIES = 2  # of the other devices' features: their values and their gradient


@dataclasses.dataclass(frozen=True)
class StageForecast:
    """`memory_bytes` is of one device. `step_seconds` is None if the step does not fit here."""

    name: str
    steps: int
    batch_size: int
    batch_per_device: int
    chunk_size: int
    memory_bytes: int
    step_seconds: float | None


def forecast(
    task: Task, variables: Variables, name: str, devices: int, room: Room, kept: int | None
) -> StageForecast:
    """Each device that is present takes the share that it would have among `devices`."""
    steps, size, _ = task.lengths[name]
    own = task if devices == jax.device_count() else _with_share(task, name, -(-size // devices))
    views = math.prod(own.batch(name, 0)["labels"].shape[3:]) * own.pass_of(name).repeats
    width = task.architecture.ordered_width + task.architecture.identity_width
    absent = max(size - own.lengths[name].batch_size, 0) * views * width
    needed = fit_stage(own, name, room, kept, _GATHERED_COPIES * np.float32().nbytes * absent)
    here = Room.here()
    fits_here = room == here or needed <= here.usable
    seconds = _chunked_seconds(own, name, variables) if fits_here else None
    share = per_device(own.lengths[name].batch_size)
    return StageForecast(name, steps, size, share, own.chunk_size(name), int(needed), seconds)


def forecast_whole(stage: Stage, variables: Variables, devices: int) -> StageForecast:
    """A stage that has no chunks, as it runs on the devices that are present."""
    needed = memory.step_bytes(stage.program, variables, stage.batch(0))
    share, seconds = -(-stage.rows // devices), step_seconds(stage, variables)
    return StageForecast(stage.name, stage.steps, stage.rows, share, share, int(needed), seconds)


def step_seconds(stage: Stage, variables: Variables) -> float:
    """With the reading of its batches."""
    take_step = make_step(stage.program)
    state = starting_state(stage.program, variables)
    take_step.lower(state, stage.batch(0), np.int32(0)).compile()

    def take(count: int) -> None:
        nonlocal state
        for number, batch in enumerate(prefetched(stage.batch, range(count))):
            state, _ = take_step(state, batch.result(), np.int32(number))
        jax.block_until_ready(state)

    return _seconds_each(take)


def seconds_per_row(
    encoder: Encoder, encode: Callable[[np.ndarray], object], rows: np.ndarray
) -> float:
    part = rows_at_a_time(encoder) * jax.device_count()
    encode(np.resize(rows, 2 * part))  # it compiles
    return _seconds_each(lambda count: encode(np.resize(rows, 2 * part * count))) / (2 * part)


def _chunked_seconds(task: Task, name: str, variables: Variables) -> float:
    """A step of minutes is judged by two of its chunks."""
    if (chunks := task.chunks[name]) > 2:
        short = _with_share(task, name, 2 * task.chunk_size(name))
        short.chunks[name] = 2
        scaled = step_seconds(short.stage(name), variables) * chunks / 2
        if scaled > _TOO_SLOW_TO_REPEAT:
            return scaled
    return step_seconds(task.stage(name), variables)


def _with_share(task: Task, name: str, share: int) -> Task:
    (steps, whole, extra), size = task.lengths[name], share * jax.device_count()
    if size - (extra := extra * size // whole) > len(task.examples.train):
        raise InputError(f"`plan_devices` is below the {jax.device_count()} here: raise it")
    narrowed = copy.copy(task)
    narrowed.lengths = task.lengths | {name: Length(steps, size, extra)}
    narrowed.chunks = task.chunks | {name: narrowed.stated_chunks(name)}
    return narrowed


def _seconds_each(repeat: Callable[[int], object]) -> float:
    def timed(count: int) -> float:
        start = time.perf_counter()
        repeat(count)
        return float(hosts.from_all(np.float32(time.perf_counter() - start)).max()) / count

    if (first := timed(1)) > _TOO_SLOW_TO_REPEAT:
        return first
    return timed(min(max(math.ceil(_TIMED_SECONDS / timed(1)), 2), _MOST_TIMED))
