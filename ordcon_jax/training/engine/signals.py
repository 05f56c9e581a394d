"""Turning SIGTERM and Ctrl-C into a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from age_datasets.progress import log


class Stopped(Exception):
    """Training stopped on request, after saving."""


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that the first signal sets. A second Ctrl-C stops at once."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request(number: int, _: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()
        with contextlib.suppress(RuntimeError, OSError):  # stderr may be in use, or gone
            log.info("Saving before stopping")

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
