"""The one training loop. What is trained is described by its stages."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax
from flax import serialization

from age_datasets import InputError
from age_datasets.progress import progress_bar, say
from ordcon_jax.models.encoder import Variables
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.checkpoints import Checkpoints, open_checkpoints
from ordcon_jax.training.engine.metrics_log import MetricsLog
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.engine.signals import Stopped, stop_requests
from ordcon_jax.training.engine.steps import (
    Batch,
    Loss,
    Metrics,
    State,
    keep_freed_memory,
    replicate,
    shared_step,
)


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stretch of training with one loss and one optimiser.

    Attributes:
        batch: This host's part of the batch for a step within the stage.
        begin: Adjusts the variables that the stage starts from: the best so far.
        validate: Metrics on validation data, with an "error" of which the lowest is best.
            Without it the last variables count as the best.
        program: Stages with equal values of it compute the same step, and are compiled once.
    """

    name: str
    steps: int
    optimizer: optax.GradientTransformation
    loss: Loss
    batch: Callable[[int], Batch]
    begin: Callable[[Variables], Variables] | None = None
    validate: Callable[[Variables], dict[str, float]] | None = None
    validations: int = 1
    program: Hashable = None


class Operations(Protocol):
    @property
    def checkpoint_seconds(self) -> float: ...
    @property
    def log_every(self) -> int: ...
    @property
    def tensorboard(self) -> bool: ...


class Outcome(NamedTuple):
    variables: Variables
    chosen_step: int
    resumed_from_step: int


def run_stages(
    stages: Sequence[Stage], initialise: Callable[[], Variables], run: Run, operations: Operations
) -> Outcome:
    """Train through the stages, from the run's last checkpoint if it has one."""
    keep_freed_memory()
    checkpoints = open_checkpoints(run.checkpoints)
    resumed, saved = checkpoints.restore() or (0, {})
    if resumed:
        say(f"Resuming from step {resumed}")
    best = saved.get("best") or _snapshot(initialise(), 0, np.inf)
    log = MetricsLog(run, resumed, operations.tensorboard)
    with contextlib.closing(log), stop_requests() as stop:
        loop = _Loop(checkpoints, log, operations, stop, best)
        first = 0
        for stage in stages:
            done = max(resumed - first, 0)
            if done < stage.steps:
                variables = saved["variables"] if done else loop.best["variables"]
                if stage.begin and not done:
                    variables = stage.begin(variables)
                state = {
                    "variables": variables,
                    "optimizer": stage.optimizer.init(variables["params"]),
                }
                if done:
                    state = serialization.from_state_dict(state, saved)
                loop.run(stage, state, first, done)
            first += stage.steps
    return Outcome(loop.best["variables"], int(loop.best["step"]), resumed)


def _snapshot(variables: Variables, step: int, error: float) -> dict[str, Any]:
    return {"variables": _on_host(variables), "step": np.array(step), "error": np.array(error)}


def _on_host(tree: Any) -> Any:
    """Copies, because the next step overwrites the device's buffers."""
    return jax.tree.map(np.array, tree)


@dataclasses.dataclass
class _Loop:
    checkpoints: Checkpoints
    log: MetricsLog
    operations: Operations
    stop: threading.Event
    best: dict[str, Any]
    saved_at: float = dataclasses.field(default_factory=time.monotonic)

    def run(self, stage: Stage, state: State, first: int, done: int) -> None:
        """Take the stage from `done` steps to its end; `first` steps came before it."""
        take_step = shared_step(stage.program, stage.loss, stage.optimizer)
        state = replicate(_on_host(state))
        validations = set(np.ceil(np.linspace(0, stage.steps, stage.validations + 1)[1:]).tolist())
        alone = jax.process_count() == 1
        unread: list[Metrics] = []
        with progress_bar(stage.name, stage.steps, done, shown=hosts.is_leader()) as advance:
            for number, batch in _prefetched(stage.batch, range(done, stage.steps)):
                state, metrics = take_step(state, batch, np.int32(number))
                unread.append(metrics)
                done, step = number + 1, first + number + 1
                # Hosts can act on a clock or a signal only at steps where all of them meet.
                urgent = alone and (self.stop.is_set() or self._checkpoint_due())
                if done % self.operations.log_every and done not in validations and not urgent:
                    continue
                means = self._read(unread, step)
                self.log.add(step, stage.name, means)
                advance(len(unread), f"loss {means['loss']:.3f}")
                unread.clear()
                if done in validations:
                    self._validate(stage, state["variables"], step)
                wishes = [self.stop.is_set(), self._checkpoint_due(), self.log.is_due]
                stopping, due, log_due = hosts.from_all(wishes).max(0)
                if stopping or due or done == stage.steps:
                    self._save(state, step)
                elif log_due:
                    self.log.write()
                if stopping:
                    raise Stopped(f"stopped at step {step}: run the same command to resume")

    def _checkpoint_due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.operations.checkpoint_seconds

    def _read(self, unread: list[Metrics], step: int) -> dict[str, float]:
        steps = jax.device_get(unread)
        _require_finite(steps, step)
        return {name: float(np.mean([metrics[name] for metrics in steps])) for name in steps[0]}

    def _validate(self, stage: Stage, variables: Variables, step: int) -> None:
        candidate = _snapshot(variables, step, -np.inf)
        _require_finite(candidate["variables"], step)
        if stage.validate:
            metrics = hosts.from_leader(stage.validate(candidate["variables"]))
            _require_finite(metrics, step)
            candidate["error"] = np.array(metrics.pop("error"))
            self.log.add(step, stage.name, {f"validation_{k}": v for k, v in metrics.items()})
        if candidate["error"] <= self.best["error"]:
            self.best = candidate

    def _save(self, state: State, step: int) -> None:
        arrays = serialization.to_state_dict(_on_host(state))
        _require_finite(arrays, step)
        self.log.write()
        self.checkpoints.save(step, arrays | {"best": self.best})
        self.saved_at = time.monotonic()


def _require_finite(tree: Any, step: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise InputError(
            f"the loss or the weights became non-finite by step {step}; earlier checkpoints are "
            "kept: train again into a new --out with a lower --learning-rate or --finetune-rate"
        )


def _prefetched(batch: Callable[[int], Batch], steps: range) -> Iterator[tuple[int, Batch]]:
    """Reads the next batch while the devices work on this one."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(batch, steps[0])
        for step in steps:
            current = upcoming.result()
            if step != steps[-1]:
                upcoming = reader.submit(batch, step + 1)
            yield step, current
