"""Ending every host when one of them fails.

Left to JAX, the others would wait in a collective, and the failed one at a barrier, for minutes.
The news goes through the coordinator's key-value store, which a thread can read at any time.
"""

import contextlib
import json
import os
import threading
import time
import traceback
import uuid
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path
from typing import Any, NoReturn

import jax
from jax._src import distributed  # JAX has no public name for its client

from ordcon_jax.cli.failures import Failure
from ordcon_jax.training.engine import hosts

_KEY = "ordcon/failure"
_LOOK_SECONDS = 0.25
_MEETING_MILLISECONDS = 300_000
# For a host to leave its work by itself, to finish writing, and to hear from the others.
_GRACE_SECONDS, _DUTY_SECONDS, _PARTING_SECONDS = 3, 12, 13


@contextlib.contextmanager
def ending_together() -> Iterator[None]:
    """An error inside, on any host, ends the process."""
    pod, finished = _Pod(distributed.global_state.client), threading.Event()
    watcher = threading.Thread(target=pod.watch, args=(finished,), daemon=True)
    watcher.start()
    try:
        yield
        hosts.meet()
    except BaseException as error:
        pod.fail(error)
    finished.set()
    watcher.join()


def do_all_share(folder: Path) -> bool:
    """Whether it is one folder on every host. This compiles nothing."""
    client, mark = distributed.global_state.client, folder / ".mark"
    assert client
    if hosts.is_leader():
        with contextlib.suppress(OSError), mark.open("x") as file:
            file.write(uuid.uuid4().hex)
    client.wait_at_barrier("ordcon/marked", _MEETING_MILLISECONDS)
    seen = uuid.uuid4().hex
    with contextlib.suppress(OSError):
        seen = mark.read_text()
    client.key_value_set(f"ordcon/marks/{jax.process_index()}", seen)
    client.wait_at_barrier("ordcon/looked", _MEETING_MILLISECONDS)
    return len({one for _, one in client.key_value_dir_get("ordcon/marks")}) == 1


class _Pod:
    def __init__(self, client: Any) -> None:
        self._client, self._ending, self._host = client, threading.Lock(), jax.process_index()

    def watch(self, finished: threading.Event) -> None:
        while not finished.wait(_LOOK_SECONDS):
            if news := self._news():
                time.sleep(_GRACE_SECONDS)
                self._end(news, None)

    def fail(self, error: BaseException) -> NoReturn:
        own = Failure.of(error) or Failure(f"{type(error).__name__}: {error}")

        def tell() -> tuple[int, Failure] | None:
            with contextlib.suppress(RuntimeError):  # another was first, or the leader is gone
                self._client.key_value_set(_KEY, json.dumps([self._host, *own]))
            return self._news()

        telling = hosts.in_background(tell)
        futures.wait([telling], _GRACE_SECONDS)
        news = (telling.done() and telling.result()) or (self._host, own)
        if news[1] == own and not Failure.of(error):
            traceback.print_exception(error)
        self._end(news, own)

    def _news(self) -> tuple[int, Failure] | None:
        with contextlib.suppress(RuntimeError):
            host, *failure = json.loads(self._client.key_value_try_get(_KEY))
            return host, Failure(*failure)
        return None

    def _end(self, news: tuple[int, Failure], own: Failure | None) -> NoReturn:
        self._ending.acquire()  # for good: the other thread waits here for the exit
        host, failure = news
        duties = hosts.last_duties[::-1]
        futures.wait([hosts.in_background(lambda: [duty() for duty in duties])], _DUTY_SECONDS)
        if failure != own:
            failure = failure._replace(message=f"host {host}: {failure.message}")
        status = failure.told()

        def part() -> None:
            self._client.wait_at_barrier(_KEY, 1000 * _PARTING_SECONDS)
            time.sleep(self._host == 0)  # whoever outlives the coordinator is aborted

        futures.wait([hosts.in_background(part)], _PARTING_SECONDS)
        os._exit(status)
