"""What the processes of a many-host run agree on. With one process each function is trivial."""

import concurrent.futures
import json
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from age_datasets import InputError

_POLL_SECONDS = 0.1


def is_leader() -> bool:
    return jax.process_index() == 0


def devices() -> str:
    """In words, so that a fall-back to the CPU shows."""
    count, kind, hosts = jax.device_count(), jax.local_devices()[0].device_kind, jax.process_count()
    return f"{count} {kind} device{'s' * (count > 1)}" + f" of {hosts} hosts" * (hosts > 1)


def from_all(value: Any) -> np.ndarray:
    """Every host's array, stacked in host order."""
    if jax.process_count() == 1:
        return np.asarray(value)[None]
    return np.asarray(multihost_utils.process_allgather(np.asarray(value)))


def from_leader(value: Any) -> Any:
    """The leader's value, which must be JSON, on every host."""
    if jax.process_count() == 1:
        return value
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    length = from_all(len(data))[0]
    return json.loads(from_all(np.resize(data, length))[0].tobytes())


def on_leader(work: Callable[[], Any]) -> Any:
    """Do file work on the leader while the others wait; all get its result, or its error.

    The hosts keep meeting meanwhile, since one long wait would time out.
    """
    if jax.process_count() == 1:
        return work()
    outcome: concurrent.futures.Future[dict[str, Any]] = concurrent.futures.Future()

    def attempt() -> None:
        try:
            outcome.set_result({"value": work() if is_leader() else None})
        except (InputError, OSError) as error:
            outcome.set_result({"error": str(error)})
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    while not from_all(bool(concurrent.futures.wait([outcome], _POLL_SECONDS).done)).all():
        pass
    shared = from_leader(outcome.result())
    if "error" in shared:
        raise InputError(shared["error"])
    return shared["value"]


def require_on_all(holds: bool, problem: str) -> None:
    failing = np.flatnonzero(~from_all(holds))
    if len(failing):
        raise InputError(f"host {failing[0]} {problem}")


def map_rows(function: Callable[[np.ndarray], Any], rows: np.ndarray) -> Any:
    """`function(rows)`, a tree of arrays, with each host computing its share of the rows."""
    if jax.process_count() == 1:
        return function(rows)
    share = -(-len(rows) // jax.process_count())
    own = np.resize(rows, (jax.process_count(), share))[jax.process_index()]
    return jax.tree.map(lambda part: np.concatenate(from_all(part))[: len(rows)], function(own))
