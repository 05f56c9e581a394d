"""Using all cores for work that Pillow, NumPy and ONNX Runtime do outside Python's lock."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

_MOST_THREADS = 8  # more would wait for the lock, and each holds a decoded photo


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """`map`, with only a few items under way. Those of a pool's own would all be read first."""
    threads = min(cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        started = (pool.submit(work, item) for item in items)
        ahead = collections.deque(itertools.islice(started, 2 * threads))
        while ahead:
            ahead.extend(itertools.islice(started, 1))
            yield ahead.popleft().result()
