"""Messages and progress. Both go through one logger, and are silent unless it passes INFO."""

import contextlib
import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import tqdm

T = TypeVar("T")

log = logging.getLogger("ordcon_jax")

_SECONDS_BETWEEN_LOG_LINES = 30


class Progress(tqdm.tqdm):
    """A bar with the time left, or an occasional logged line where stderr is no terminal."""

    # tqdm's own would leave a thread and a semaphore in the user's process.
    monitor_interval = 0
    _lock = threading.RLock()

    def __init__(self, title: str, total: int, done: int = 0, shown: bool = True) -> None:
        as_lines: dict[str, Any] = {
            "file": _LogLines(),
            "mininterval": _SECONDS_BETWEEN_LOG_LINES,
            "delay": _SECONDS_BETWEEN_LOG_LINES,
            "bar_format": "{desc} {n_fmt}/{total_fmt}, {remaining} left{postfix}",
            "position": 0,
        }
        super().__init__(
            desc=title,
            total=total,
            initial=done,
            leave=False,
            miniters=1,
            disable=not (shown and log.isEnabledFor(logging.INFO)),
            **({"delay": 1} if sys.stderr.isatty() else as_lines),
        )


class _LogLines:
    def write(self, text: str) -> None:
        if text.strip():
            log.info(text.strip())


def track(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    with Progress(title, total) as progress:
        for item in items:
            yield item
            progress.update()


@contextlib.contextmanager
def without_absl_logs() -> Iterator[None]:
    """Orbax and TFDS log advice that does not apply, and errors that they also raise.

    absl would also configure the root logger, unless that has a handler.
    """
    from absl.logging import get_absl_logger

    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    get_absl_logger().addFilter(refusal := lambda _: False)
    try:
        yield
    finally:
        get_absl_logger().removeFilter(refusal)
        logging.root.removeHandler(placeholder)
