"""Messages and progress bars, on stderr."""

import contextlib
import datetime
import functools
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LOG_LINES = 30


class Advance(Protocol):
    def __call__(self, steps: int = 1, note: str = "") -> None: ...


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar(title: str, total: int, done: int = 0, shown: bool = True) -> Iterator[Advance]:
    """Show a bar with the time left, or an occasional line where stderr is a log."""
    if not shown:
        yield lambda steps=1, note="": None
        return
    # Bars share one console, on which threads would end each other's.
    if not sys.stderr.isatty() or threading.current_thread() is not threading.main_thread():
        yield _LogLines(title, total, done)
        return
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=_console(),
        redirect_stdout=False,
        transient=True,
        speed_estimate_period=300,
    ) as bar:
        task = bar.add_task(title, total=total, completed=done, note="")
        yield lambda steps=1, note="": bar.update(task, advance=steps, note=note)


def track(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    with progress_bar(title, total) as advance:
        for item in items:
            yield item
            advance()


@functools.cache
def _console() -> Any:
    """Bars can be nested only on one console."""
    from rich.console import Console

    return Console(stderr=True)


class _LogLines:
    def __init__(self, title: str, total: int, done: int) -> None:
        self.title, self.total = title, total
        self.done = self.done_at_last_line = done
        self.last_line = time.monotonic()

    def __call__(self, steps: int = 1, note: str = "") -> None:
        self.done += steps
        elapsed = time.monotonic() - self.last_line
        if elapsed < _SECONDS_BETWEEN_LOG_LINES:
            return
        pace = elapsed / max(self.done - self.done_at_last_line, 1)
        left = datetime.timedelta(seconds=round(pace * (self.total - self.done)))
        say(f"{self.title} {self.done}/{self.total}, {left} left {note}".rstrip())
        self.last_line, self.done_at_last_line = time.monotonic(), self.done
