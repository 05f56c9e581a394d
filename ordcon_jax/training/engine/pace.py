"""How fast a stage goes, and how long its devices wait for the host."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from concurrent import futures
from typing import Any, NamedTuple

from ordcon_jax.training.engine.steps import Batch

MEASURES = ("images_per_second", "waiting_share", "seconds")

_LOOK_SECONDS = 0.001


class Moment(NamedTuple):
    """`seconds` leaves out the pauses."""

    steps: int
    seconds: float
    waited: float


@dataclasses.dataclass
class Pace:
    """`rows` are those of one step, over all devices."""

    rows: int
    steps: int = 0
    _waited: float = 0.0
    _paused: float = 0.0

    def next_batch(self, reading: futures.Future[Batch], last_loss: Any) -> Batch:
        """Waiting counts only once the devices have finished the step before."""
        while not (reading.done() or last_loss is None or last_loss.is_ready()):
            futures.wait([reading], _LOOK_SECONDS)
        start, batch = time.perf_counter(), reading.result()
        self._waited += time.perf_counter() - start
        self.steps += 1
        return batch

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._paused += time.perf_counter() - start

    def now(self) -> Moment:
        return Moment(self.steps, time.perf_counter() - self._paused, self._waited)

    def step_seconds(self, since: Moment) -> float:
        return (self.now().seconds - since.seconds) / max(self.steps - since.steps, 1)

    def measured(self, since: Moment) -> dict[str, float]:
        steps, seconds, waited = (a - b for a, b in zip(self.now(), since, strict=True))
        return {"images_per_second": self.rows * steps / seconds, "waiting_share": waited / seconds}
