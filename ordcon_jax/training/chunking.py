"""How many chunks each stage's batch is cut into, under `chunk_size="auto"`."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

from age_datasets import InputError
from age_datasets.errors import is_out_of_memory, parsing, require
from age_datasets.progress import log
from age_datasets.storage.records import read_json, write_json
from ordcon_jax.formatting import in_bytes
from ordcon_jax.training.engine import hosts, memory
from ordcon_jax.training.engine.batches import per_device
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.tasks.base import Task

_SMALLER = "lower the batch, `image_size` or `feature_width`, or add devices"


@dataclasses.dataclass(frozen=True)
class Room:
    """A device's `total` bytes, and those of them that `auto` gives to a step."""

    total: float
    usable: float

    @classmethod
    def here(cls) -> "Room":
        total = memory.device_bytes()
        return cls(total, total * memory.share_for_a_step())


def fit_chunks(task: Task, run: Run | None) -> None:
    """Set the task's chunks, and refuse a step that cannot fit."""
    if not task.gains_from_chunks:
        return
    kept, room = kept_chunks(task, run), Room.here()
    for stage, length in task.lengths.items():
        if length.steps:
            fit_stage(task, stage, room, kept.get(stage))
            if task.chunks[stage] > 1 and hosts.is_leader():
                log.info(f"{stage}: each device embeds {task.chunk_size(stage)} rows at a time")
    if run and _keeps_chunks(task) and not kept:
        hosts.on_leader(lambda: write_json(run.chunks_file, task.chunks))


def fit_stage(task: Task, stage: str, room: Room, kept: int | None, more: float = 0) -> float:
    """Set its chunks, and return the bytes that it then needs, with `more` added."""

    @functools.cache
    def needs(chunks: int) -> float:
        task.chunks[stage] = chunks
        own = task.stage(stage)
        return memory.step_bytes(own.program, task.shapes, own.batch(0)) + more

    chunks, rows = kept or task.chunks[stage], per_device(task.lengths[stage].batch_size)
    if task.config.network.chunk_size == "auto" and task.gains_from_chunks and not kept:
        chunks = memory.fewest_chunks(needs, rows, room.usable)
    needed = needs(chunks)
    task.chunks[stage] = chunks
    if needed > room.total:
        size = f"{in_bytes(needed)} of" if needed < float("inf") else "more than"
        raise InputError(
            f"out of memory: a step needs {size} a device's {in_bytes(room.total)}: "
            + _cure(task, stage, room.usable / needed)
        )
    return needed


def kept_chunks(task: Task, run: Run | None) -> dict[str, int]:
    """Those that the run began with. A row's chunk is the same on any number of devices."""
    if not (run and _keeps_chunks(task)):
        return {}
    kept = hosts.on_leader(lambda: read_json(run.chunks_file) if run.chunks_file.exists() else {})
    with parsing(run.chunks_file):
        require(all(kept[s] in range(1, task.lengths[s].batch_size + 1) for s in kept))
    return kept


@contextlib.contextmanager
def naming_the_cure(task: Task) -> Iterator[None]:
    """For running out of memory after all."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        stage = max(task.lengths, key=task.chunk_size)
        raise InputError(f"out of memory: {_cure(task, stage, 0.5)}") from error


def _keeps_chunks(task: Task) -> bool:
    return task.config.network.chunk_size == "auto" and task.depends_on_chunks


def _cure(task: Task, stage: str, share: float) -> str:
    if (size := task.chunk_size(stage)) == 1 or not task.gains_from_chunks:
        return _SMALLER
    return f"give `chunk_size={max(1, int(size * (share or 0.5)))}`, or add devices"
