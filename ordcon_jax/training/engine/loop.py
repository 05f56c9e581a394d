"""The one training loop. What is trained is described by its stages."""

import contextlib
import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from flax import serialization

from age_datasets import InputError
from age_datasets.progress import Progress, log
from ordcon_jax.training.config import Operations
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.metrics_log import MetricsLog
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.engine.signals import Stopped, stop_requests
from ordcon_jax.training.engine.steps import (
    Batch,
    Metrics,
    Program,
    State,
    Variables,
    make_step,
    replicate,
)

if TYPE_CHECKING:
    from ordcon_jax.training.engine.checkpoints import Checkpoints

_STEPS_OF_GRACE = 100  # a random start has the faults that training has not yet had time to mend


class Validation(NamedTuple):
    """The lowest `error` is best. A `fault` says why these variables make no model."""

    error: float
    metrics: dict[str, float]
    fault: str = ""


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stretch of training with one loss and one optimiser.

    Attributes:
        batch: This host's part of the batch for a step within the stage.
        begin: Adjusts the variables that the stage starts from: the best so far.
        settle: Adjusts a copy of the variables before they are validated and kept.
        validate: Without it the last variables count as the best.
        patience: The stage ends after this many validations without a better one.
    """

    name: str
    steps: int
    program: Program
    batch: Callable[[int], Batch]
    begin: Callable[[Variables], Variables] | None = None
    settle: Callable[[Variables], Variables] | None = None
    validate: Callable[[Variables], Validation] | None = None
    validations: int = 1
    patience: int | None = None


class Outcome(NamedTuple):
    variables: Variables
    chosen_step: int
    resumed_from_step: int


def run_stages(
    stages: Sequence[Stage],
    initialise: Callable[[], Variables],
    run: Run | None,
    operations: Operations,
) -> Outcome:
    """Train through the stages, from the run's last checkpoint. Without a run, write nothing."""
    with contextlib.ExitStack() as stack:
        keeper = stack.enter_context(_keeping(run, operations)) if run else None
        resumed, saved = (keeper.step, keeper.saved) if keeper else (0, {})
        loop = _Loop(keeper, operations, saved.get("best") or _snapshot(initialise(), 0, np.inf))
        first = 0
        for stage in stages:
            done = max(resumed - first, 0)
            if done < stage.steps:
                variables = saved["variables"] if done else loop.best["variables"]
                if stage.begin and not done:
                    variables = stage.begin(variables)
                state = stage.program.first_state(variables)
                loop.run(
                    stage,
                    serialization.from_state_dict(state, saved) if done else state,
                    first,
                    done,
                )
            first += stage.steps
    return Outcome(loop.best["variables"], int(loop.best["step"]), resumed)


@dataclasses.dataclass
class _Keeper:
    """A run's checkpoints and log, and the checkpoint that it was resumed from."""

    checkpoints: "Checkpoints"
    log: MetricsLog
    stop: threading.Event
    seconds: float
    step: int
    saved: dict[str, Any]
    saved_at: float = dataclasses.field(default_factory=time.monotonic)

    @property
    def is_due(self) -> bool:
        return self.stop.is_set() or time.monotonic() - self.saved_at >= self.seconds

    def keep(self, arrays: Callable[[], dict[str, Any]], step: int, is_last: bool) -> None:
        """Save or log whatever is due on any host, and stop if any was asked to."""
        wishes = [self.stop.is_set(), self.is_due, self.log.is_due]
        stopping, due, log_due = hosts.from_all(wishes).max(0)
        if due or is_last:
            checked = arrays()
            self.log.write()
            self.checkpoints.save(step, checked)
            self.saved_at = time.monotonic()
        elif log_due:
            self.log.write()
        if stopping:
            raise Stopped(f"stopped at step {step}: run the same command to resume")


@contextlib.contextmanager
def _keeping(run: Run, operations: Operations) -> Iterator[_Keeper]:
    from ordcon_jax.training.engine.checkpoints import open_checkpoints  # Orbax is slow to import

    checkpoints = open_checkpoints(run.checkpoints)
    step, saved = checkpoints.restore() or (0, {})
    if step:
        log.info(f"Resuming from step {step}")
    metrics = MetricsLog(run, step, operations.tensorboard)
    with contextlib.closing(metrics), stop_requests() as stop:
        yield _Keeper(checkpoints, metrics, stop, operations.checkpoint_seconds, step, saved)


def _snapshot(variables: Variables, step: int, error: float) -> dict[str, Any]:
    return {"variables": _on_host(variables), "step": np.array(step), "error": np.array(error)}


def _on_host(tree: Any) -> Any:
    """Copies, because the next step overwrites the device's buffers."""
    return jax.tree.map(np.array, tree)


@dataclasses.dataclass
class _Loop:
    keeper: _Keeper | None
    operations: Operations
    best: dict[str, Any]

    def run(self, stage: Stage, state: State, first: int, done: int) -> None:
        """Take the stage from `done` steps to its end; `first` steps came before it."""
        take_step, state = make_step(stage.program), replicate(_on_host(state))
        validations = np.unique(np.ceil(np.linspace(0, stage.steps, stage.validations + 1)[1:]))
        validating = set(validations.tolist())
        # Hosts can act on a clock or a signal only at steps where all of them meet.
        watched = self.keeper if jax.process_count() == 1 else None
        unread: list[Metrics] = []
        with Progress(stage.name, stage.steps, done, shown=hosts.is_leader()) as progress:
            for number, batch in _prefetched(stage.batch, range(done, stage.steps)):
                state, metrics = take_step(state, batch, np.int32(number))
                unread.append(metrics)
                done, step = number + 1, first + number + 1
                is_due = done in validating or (watched and watched.is_due)
                if done % self.operations.log_every and not is_due:
                    continue
                means = self._read(unread, step)
                self._log(step, stage, means)
                progress.set_postfix_str(f"loss {means['loss']:.3f}", refresh=False)
                progress.update(len(unread))
                unread.clear()
                if done in validating:
                    fault = self._validate(stage, stage.program.result(state), step)
                    in_vain = (validations <= done) & (first + validations > self.best["step"])
                    is_over = self._ends_on(fault, step) or in_vain.sum() == stage.patience
                    done = stage.steps if is_over else done
                if self.keeper:
                    arrays = functools.partial(self._arrays, state, step)
                    self.keeper.keep(arrays, first + done, done == stage.steps)
                if done == stage.steps:
                    return

    def _log(self, step: int, stage: Stage, values: dict[str, float]) -> None:
        if self.keeper:
            self.keeper.log.add(step, stage.name, values)

    def _read(self, unread: list[Metrics], step: int) -> dict[str, float]:
        steps = jax.device_get(unread)
        _require_finite(steps, step)
        return {name: float(np.mean([metrics[name] for metrics in steps])) for name in steps[0]}

    def _validate(self, stage: Stage, variables: Variables, step: int) -> str:
        """Keep the variables if they are the best so far, and return any fault."""
        candidate, fault = _snapshot(variables, step, -np.inf), ""
        _require_finite(candidate["variables"], step)
        if stage.settle:
            candidate["variables"] = stage.settle(candidate["variables"])
        if stage.validate:
            error, metrics, fault = hosts.from_leader(stage.validate(candidate["variables"]))
            _require_finite(metrics, step)
            candidate["error"] = np.array(np.inf if fault else error)
            self._log(step, stage, {f"validation_{name}": v for name, v in metrics.items()})
        if candidate["error"] <= self.best["error"]:
            self.best = candidate
        return fault

    def _ends_on(self, fault: str, step: int) -> bool:
        """Raises where no earlier validation was sound."""
        if not fault or step < _STEPS_OF_GRACE:
            return False
        if self.best["error"] == np.inf:
            raise InputError(f"stopped at step {step}, without a model: {fault}")
        if hosts.is_leader():
            log.warning(
                f"The stage ends at step {step}, and keeps step {self.best['step']}: {fault}"
            )
        return True

    def _arrays(self, state: State, step: int) -> dict[str, Any]:
        arrays = serialization.to_state_dict(_on_host(state))
        _require_finite(arrays, step)
        return arrays | {"best": self.best}


def _require_finite(tree: Any, step: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise InputError(
            f"the loss or the weights became non-finite by step {step}; earlier checkpoints are "
            "kept: train again, into a new `out`, with a lower `learning_rate` or `finetune_rate`"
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
