"""A run's metrics, as JSON Lines and, if asked, for TensorBoard."""

import functools
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from age_datasets import InputError
from age_datasets.progress import log
from age_datasets.results import Json
from age_datasets.storage.buckets import BucketPath
from age_datasets.storage.files import write_whole
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import Run

_SECONDS_BETWEEN_WRITES = 5


def read_metrics(run: Run) -> list[Json]:
    """A log is not worth refusing a run for, so its damaged lines are counted and passed over."""
    lines = run.metrics_file.read_bytes().splitlines() if run.metrics_file.exists() else []
    parsed = [_parsed(line) for line in lines if line.strip()]
    if damaged := parsed.count(None):
        log.warning(f"{damaged} lines of {run.metrics_file} are damaged, and are passed over")
    return [line for line in parsed if line]


def _parsed(line: bytes) -> Json | None:
    try:
        parsed = json.loads(line)
        numbers = (value for name, value in parsed.items() if name != "stage")
        is_sound = isinstance(parsed["stage"], str) and isinstance(parsed["step"], int)
        return parsed if is_sound and all(abs(number) < 1e100 for number in numbers) else None
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


class MetricsLog:
    """Only the leader writes. The file is rewritten whole, because object stores cannot append."""

    def __init__(self, run: Run, resumed_from: int, tensorboard: bool) -> None:
        self._path = run.metrics_file
        saved = read_metrics(run) if hosts.is_leader() else []
        # Steps after the checkpoint are about to be taken again.
        self._lines = [json.dumps(line) for line in saved if line["step"] <= resumed_from]
        self._written = time.monotonic()
        self._board = _Board(run, resumed_from) if tensorboard and hosts.is_leader() else None

    def add(self, step: int, stage: str, values: dict[str, float]) -> None:
        self._lines.append(json.dumps({"step": step, "stage": stage, **values}))
        if self._board:
            for name, value in values.items():
                self._board.writer.add_scalar(f"{stage}/{name}", value, step)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._written > _SECONDS_BETWEEN_WRITES

    def as_it_is(self) -> Callable[[], None]:
        """What writes the lines so far, from any thread."""
        self._written = time.monotonic()
        return functools.partial(self._write, self._lines.copy())

    def _write(self, lines: list[str]) -> None:
        write_whole(self._path, "".join(f"{line}\n" for line in lines).encode())
        if self._board:
            self._board.publish()

    def close(self) -> None:
        if self._board:
            self._board.close()


def tensorboard_writer() -> type:
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise InputError(
            "`tensorboard` needs ordcon-jax's [tensorboard] extra: install it"
        ) from None
    return SummaryWriter


class _Board:
    """TensorBoard's logs. Those for a bucket go by way of scratch space, and so under the lease."""

    def __init__(self, run: Run, resumed_from: int) -> None:
        self._target, self._scratch = run.tensorboard, tempfile.TemporaryDirectory()
        folder = self._scratch.name if isinstance(self._target, BucketPath) else str(self._target)
        self.writer = tensorboard_writer()(folder, purge_step=resumed_from + 1)

    def publish(self) -> None:
        if isinstance(self._target, BucketPath):
            self.writer.flush()
            for events in Path(self._scratch.name).iterdir():
                (self._target / events.name).write_bytes(events.read_bytes())

    def close(self) -> None:
        self.writer.close()
        self._scratch.cleanup()
