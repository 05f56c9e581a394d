"""What the processes of a many-host run agree on. With one process each function is trivial."""

import contextlib
import functools
import json
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from age_datasets import InputError

T = TypeVar("T")

# What to do, from the last to the first, if this process must end while it is stuck.
last_duties: list[Callable[[], None]] = []

_POLL_SECONDS = 0.1


def is_leader() -> bool:
    return jax.process_index() == 0


def devices() -> str:
    """In words, so that a fall-back to the CPU shows."""
    count, kind, hosts = jax.device_count(), jax.local_devices()[0].device_kind, jax.process_count()
    return f"{count} {kind} device{'s' * (count > 1)}" + f" of {hosts} hosts" * (hosts > 1)


def from_all(value: Any) -> Any:
    """Every host's array, or tree of them, stacked in host order."""
    if jax.process_count() == 1:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], value)
    return multihost_utils.process_allgather(jax.tree.map(np.asarray, value))


def meet() -> None:
    from_all(True)


def from_leader(value: Any) -> Any:
    """The leader's value, which must be JSON, on every host."""
    if jax.process_count() == 1:
        return value
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    length = from_all(len(data))[0]
    return json.loads(from_all(np.resize(data, length))[0].tobytes())


def in_background(work: Callable[[], T]) -> futures.Future[T]:
    """Unlike an executor's thread, it does not keep an interrupted process alive."""
    outcome: futures.Future[T] = futures.Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return outcome


def on_each(work: Callable[[], T]) -> T:
    """Slow file work, after which the hosts are together again.

    They keep meeting meanwhile, since one long wait would time out.
    """
    if jax.process_count() == 1:
        return work()
    outcome = in_background(work)
    while not from_all(bool(futures.wait([outcome], _POLL_SECONDS).done)).all():
        pass
    return outcome.result()


def on_leader(work: Callable[[], Any]) -> Any:
    """Do file work on the leader while the others wait; all get its result, or its error."""
    if jax.process_count() == 1:
        return work()

    def attempt() -> dict[str, Any]:
        try:
            return {"value": work() if is_leader() else None}
        except (InputError, OSError) as error:
            return {"error": str(error)}

    shared = from_leader(on_each(attempt))
    if "error" in shared:
        raise InputError(shared["error"])
    return shared["value"]


@contextlib.contextmanager
def if_cut_short(duty: Callable[[], None]) -> Iterator[None]:
    """A host that waits for a failed one cannot be interrupted, so it never leaves its blocks."""
    last_duties.append(duty)
    try:
        yield
    finally:
        last_duties.remove(duty)


def require_on_all(holds: bool, problem: str) -> None:
    failing = np.flatnonzero(~from_all(holds))
    if len(failing):
        raise InputError(f"host {failing[0]} {problem}")


@functools.cache
def cpu_has_bfloat16() -> bool:
    """The instructions with which XLA's matmuls were measured to be quicker."""
    about = Path("/proc/cpuinfo")
    return about.exists() and "avx512_bf16" in about.read_text()
