"""The one training loop. What is trained is described by its stages."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import serialization

from age_datasets import InputError
from age_datasets.progress import Progress, log
from age_datasets.threads import prefetched
from ordcon_jax.formatting import duration
from ordcon_jax.training.config import Operations
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.keeper import Keeper, keeping
from ordcon_jax.training.engine.pace import Pace
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.engine.signals import Stopped, is_stop_requested
from ordcon_jax.training.engine.steps import (
    RATE,
    Batch,
    Metrics,
    Program,
    State,
    Variables,
    make_step,
    require_finite,
    starting_state,
)

_UNVALIDATED = "unvalidated"  # in a checkpoint: its step's validation was cut short
_GLANCES = (0, 0.1, 0.3)  # shares of a stage, in whose beginning most happens
_STEPS_IN_FLIGHT = 2  # each holds a batch on the device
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
        rows: In a whole batch.
        begin: Adjusts the variables that the stage starts from: the best so far.
        settle: Adjusts a copy of the variables before they are validated and kept.
        validate: Without it the last variables count as the best.
        glance: A few small arrays that show what these variables have learned. Only one host
            calls it, at the start and twice on the way.
        patience: The stage ends after this many validations without a better one.
    """

    name: str
    steps: int
    program: Program
    batch: Callable[[int], Batch]
    rows: int
    begin: Callable[[Variables], Variables] | None = None
    settle: Callable[[Variables], Variables] | None = None
    validate: Callable[[Variables], Validation] | None = None
    validations: int = 1
    patience: int | None = None
    glance: Callable[[Variables], dict[str, np.ndarray]] | None = None

    @functools.cached_property
    def glanced_after(self) -> frozenset[int]:
        steps = (math.ceil(share * self.steps) for share in _GLANCES)
        return frozenset(steps if self.glance else ())

    @functools.cached_property
    def validated_after(self) -> frozenset[int]:
        ends = np.ceil(np.linspace(0, self.steps, self.validations + 1)[1:])
        return frozenset(ends.astype(int).tolist()) - {0}


class Outcome(NamedTuple):
    """`glances` are by their step, and only the leader has them all."""

    variables: Variables
    chosen_step: int
    resumed_from_step: int
    glances: dict[str, dict[str, np.ndarray]]


def run_stages(
    stages: Sequence[Stage],
    initialise: Callable[[], Variables],
    run: Run | None,
    operations: Operations,
) -> Outcome:
    """Train through the stages, from the run's last checkpoint. Without a run, write nothing."""
    with keeping(run, operations) if run else contextlib.nullcontext() as keeper:
        resumed, saved = (keeper.step, keeper.saved) if keeper else (0, {})
        loop = _Loop(keeper, operations, saved.get("best") or _snapshot(initialise(), 0, np.inf))
        loop.glances, first = saved.get("glances", {}), 0
        for stage in stages:
            done = max(resumed - first, 0)
            is_unvalidated = _UNVALIDATED in saved and 0 < done <= stage.steps
            if done < stage.steps or is_unvalidated:
                variables = saved["variables"] if done else loop.best["variables"]
                if stage.begin and not done:
                    variables = stage.begin(variables)
                state = starting_state(stage.program, variables, saved if done else None)
                loop.run(stage, state, first, done, is_unvalidated)
            first += stage.steps
    return Outcome(loop.best["variables"], int(loop.best["step"]), resumed, loop.glances)


def _snapshot(variables: Variables, step: int, error: float) -> dict[str, Any]:
    return {"variables": _on_host(variables), "step": np.array(step), "error": np.array(error)}


def _on_host(tree: Any) -> Any:
    """Copies, because the next step overwrites the device's buffers."""
    return jax.tree.map(np.array, tree)


@dataclasses.dataclass
class _Loop:
    keeper: Keeper | None
    operations: Operations
    best: dict[str, Any]
    began: float = dataclasses.field(default_factory=time.perf_counter)
    glances: dict[str, dict[str, np.ndarray]] = dataclasses.field(default_factory=dict)

    def run(self, stage: Stage, state: State, first: int, done: int, is_unvalidated: bool) -> None:
        """Take the stage from `done` steps to its end; `first` steps came before it."""
        if is_unvalidated:
            done = self._after_validation(stage, state, first, done)
            self._keep(state, first + done, done == stage.steps, 1.0)
        if not done:
            self._glance(stage, state, first, 0)
        take_step, pace = make_step(stage.program), Pace(stage.rows)
        unlogged: list[Metrics] = []
        flying: list[jax.Array] = []
        # Hosts can act on a clock or a signal only at steps where all of them meet.
        meeting, met, logged, warm = done + 1, pace.now(), pace.now(), None
        is_alone, numbers = jax.process_count() == 1, range(done, stage.steps)
        with Progress(stage.name, stage.steps, done, shown=hosts.is_leader()) as progress:
            for number, reading in zip(numbers, prefetched(stage.batch, numbers), strict=True):
                batch = pace.next_batch(reading, flying[-1] if flying else None)
                jax.block_until_ready(flying[: 1 - _STEPS_IN_FLIGHT])
                state, metrics = take_step(state, batch, np.int32(number))
                flying = [*flying[1 - _STEPS_IN_FLIGHT :], metrics["loss"]]
                unlogged.append(metrics)
                done = number + 1
                if done in stage.glanced_after:
                    jax.block_until_ready(flying)
                    with pace.paused():
                        self._glance(stage, state, first, done)
                validates = done in stage.validated_after
                logs = validates or done % self.operations.log_every == 0
                if not (logs or done >= meeting or (is_alone and is_stop_requested())):
                    continue
                unlogged = jax.device_get(unlogged)
                require_finite(unlogged[met.steps - logged.steps :], first + done)
                progress.update(pace.steps - met.steps)
                step_seconds, met, warm = pace.step_seconds(met), pace.now(), warm or pace.now()
                if logs:
                    line = self._log_steps(first + done, stage, unlogged, pace.measured(logged))
                    progress.set_postfix_str(line, refresh=False)
                    unlogged, logged = [], met
                if validates:
                    with pace.paused():
                        done = self._after_validation(stage, state, first, done)
                meeting = done + self._keep(state, first + done, done == stage.steps, step_seconds)
                if done == stage.steps:
                    break
        if warm and pace.steps > warm.steps and hosts.is_leader():
            rate, waiting = pace.measured(warm).values()
            log.info(
                f"{stage.name}: {duration(pace.step_seconds(warm) * pace.steps)} at {rate:,.0f} "
                f"images/s, {waiting:.1%} of it waiting for batches"
            )

    def _glance(self, stage: Stage, state: State, first: int, done: int) -> None:
        if stage.glance and self.keeper and hosts.is_leader():
            self.glances[str(first + done)] = stage.glance(_on_host(stage.program.result(state)))

    def _keep(self, state: State, step: int, is_last: bool, step_seconds: float) -> int:
        """Returns the steps until the next meeting."""
        if not self.keeper:
            return self.operations.log_every
        return self.keeper.keep(lambda: self._arrays(state), step, is_last, step_seconds)

    def _log(self, step: int, stage: Stage, values: dict[str, float]) -> None:
        if self.keeper:
            self.keeper.log.add(step, stage.name, values)

    def _log_steps(
        self, step: int, stage: Stage, steps: list[Metrics], pace: dict[str, float]
    ) -> str:
        means = {name: float(np.mean([metrics[name] for metrics in steps])) for name in steps[0]}
        self._log(step, stage, means | pace | {"seconds": time.perf_counter() - self.began})
        rate = f", rate {means[RATE]:.2g}" if RATE in means else ""
        return f"loss {means['loss']:.3f}{rate}, {pace['images_per_second']:,.0f} images/s"

    def _after_validation(self, stage: Stage, state: State, first: int, done: int) -> int:
        """The steps that count as done: all of them, if the stage ends here."""
        step = first + done
        try:
            fault = self._validate(stage, stage.program.result(state), step)
        except Stopped:
            assert self.keeper
            mark = {_UNVALIDATED: np.array(True)}
            raise self.keeper.stopped(lambda: self._arrays(state) | mark, step) from None
        in_vain = sum(self.best["step"] < first + at <= step for at in stage.validated_after)
        return stage.steps if self._ends_on(fault, step) or in_vain == stage.patience else done

    def _validate(self, stage: Stage, variables: Variables, step: int) -> str:
        """Keep the variables if they are the best so far, and return any fault."""
        candidate, fault = _snapshot(variables, step, -np.inf), ""
        require_finite(candidate["variables"], step)
        if stage.settle:
            candidate["variables"] = stage.settle(candidate["variables"])
        if stage.validate:
            error, metrics, fault = hosts.from_leader(stage.validate(candidate["variables"]))
            require_finite(metrics, step)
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

    def _arrays(self, state: State) -> dict[str, Any]:
        glances = {"glances": self.glances.copy()} if self.glances else {}
        return serialization.to_state_dict(_on_host(state)) | {"best": self.best} | glances
