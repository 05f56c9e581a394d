"""A run's checkpoints and log, which the leader writes while the steps go on."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import TYPE_CHECKING, Any

import numpy as np

from age_datasets.progress import log
from ordcon_jax.training.config import Operations
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.metrics_log import MetricsLog
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.engine.signals import Stopped, is_stop_requested, stop_requests
from ordcon_jax.training.engine.steps import require_finite

if TYPE_CHECKING:
    from ordcon_jax.training.engine.checkpoints import Checkpoints

Arrays = Callable[[], dict[str, Any]]  # copies them from the device

_MOST_SECONDS_APART = 5.0


class Keeper:
    """`step` and `saved` are of the checkpoint that the run was resumed from."""

    def __init__(self, checkpoints: "Checkpoints", run: Run, operations: Operations) -> None:
        self._checkpoints, self._seconds = checkpoints, operations.checkpoint_seconds
        self.step, self.saved = checkpoints.restore() or (0, {})
        self.log = MetricsLog(run, self.step, operations.tensorboard)
        self._saved_at = time.monotonic()
        self._writing: futures.Future[None] = futures.Future()
        self._writing.set_result(None)

    def keep(self, arrays: Arrays, step: int, is_last: bool, step_seconds: float) -> int:
        """Start what is due, and stop if any host was asked to. All hosts call it at one step.

        Returns:
            The most steps that may pass before the next call.
        """
        is_idle = self._writing.done()
        has_failed = is_idle and self._writing.exception() is not None
        news = np.array([is_stop_requested(), has_failed, step_seconds], np.float32)
        stopping, has_failed, step_seconds = hosts.from_all(news).max(0)
        if has_failed:
            self.finish_writing()
        if stopping:
            raise self.stopped(arrays, step)
        if is_last or (is_idle and time.monotonic() - self._saved_at >= self._seconds):
            self._write(arrays, step)
        elif is_idle and self.log.is_due:
            self._write(None, step)
        return max(1, int(min(_MOST_SECONDS_APART, self._seconds) / step_seconds))

    def stopped(self, arrays: Arrays, step: int) -> Stopped:
        self._write(arrays, step)
        self.finish_writing()
        return Stopped(step)

    def finish_writing(self) -> None:
        """Every host gets any error."""
        hosts.on_leader(self._writing.result)

    def let_writing_end(self) -> None:
        futures.wait([self._writing])

    def _write(self, arrays: Arrays | None, step: int) -> None:
        if not hosts.is_leader():
            return
        earlier, write_log, copies = self._writing, self.log.as_it_is(), arrays and arrays()

        def write() -> None:
            earlier.result()
            write_log()
            if copies:
                require_finite(copies | {"best": None}, step)  # its error starts infinite
                self._checkpoints.save(step, copies)

        self._writing = hosts.in_background(write)
        self._saved_at = time.monotonic() if copies else self._saved_at


@contextlib.contextmanager
def keeping(run: Run, operations: Operations) -> Iterator[Keeper]:
    from ordcon_jax.training.engine.checkpoints import open_checkpoints  # Orbax is slow to import

    keeper = Keeper(open_checkpoints(run.checkpoints), run, operations)
    if keeper.step and hosts.is_leader():
        log.info(f"Resuming from step {keeper.step}")
    with (
        contextlib.closing(keeper.log),
        hosts.if_cut_short(keeper.let_writing_end),
        stop_requests(),
    ):
        try:
            yield keeper
        except Stopped:  # on every host
            keeper.finish_writing()
            raise
        except Exception:
            keeper.let_writing_end()
            raise
        keeper.finish_writing()
        if hosts.from_all(is_stop_requested()).any():
            raise Stopped()
