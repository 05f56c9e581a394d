"""Turning SIGTERM and Ctrl-C into a request to save and stop."""

import contextlib
import contextvars
import signal
import threading
from collections.abc import Callable, Iterator

from age_datasets.progress import log

_REQUEST = contextvars.ContextVar[threading.Event | None]("request", default=None)


class Stopped(Exception):
    """Training stopped on request, after saving any `step`."""

    def __init__(self, step: int | None = None) -> None:
        where = "" if step is None else f" at step {step}"
        super().__init__(f"stopped{where}: run the same command to resume")


def is_stop_requested() -> bool:
    return bool((request := _REQUEST.get()) and request.is_set())


@contextlib.contextmanager
def stop_requests() -> Iterator[None]:
    """The first signal only makes a request. A second Ctrl-C stops at once."""
    requested = threading.Event()

    def request(number: int) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()
        with contextlib.suppress(RuntimeError, OSError):  # stderr may be in use, or gone
            log.info("Saving before stopping")

    outer = _REQUEST.set(requested)
    try:
        with handling(request, signal.SIGINT, signal.SIGTERM):
            yield
    finally:
        _REQUEST.reset(outer)


@contextlib.contextmanager
def handling(handle: Callable[[int], None], *numbers: int) -> Iterator[None]:
    """Only the main thread gets signals."""
    numbers = numbers if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda got, _: handle(got)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
