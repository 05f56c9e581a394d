"""Using all cores for work that Pillow, NumPy and ONNX Runtime do outside Python's lock."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

_MOST_THREADS = 8  # more would wait for the lock, and each holds a decoded photo


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """`map`, on all cores."""
    threads = min(cores(), _MOST_THREADS)
    return (one.result() for one in prefetched(work, items, threads, 2 * threads))


def prefetched(
    work: Callable[[A], B], items: Iterable[A], threads: int = 2, ahead: int = 2
) -> Iterator[Future[B]]:
    """Each item's work, in order, with a few more under way. A pool's `map` would read them all."""
    with ThreadPoolExecutor(threads) as pool:
        started = (pool.submit(work, item) for item in items)
        waiting = collections.deque(itertools.islice(started, ahead))
        while waiting:
            waiting.extend(itertools.islice(started, 1))
            yield waiting.popleft()
