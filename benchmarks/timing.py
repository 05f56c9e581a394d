"""Timing rivals in turn, so that a change in the machine's speed touches all of them alike."""

import statistics
import time
from collections.abc import Callable


def race(
    rivals: dict[str, Callable[[], object]], rounds: int = 7, pause: float = 0
) -> dict[str, float]:
    """Each rival's median seconds, after a first call that is not timed.

    `pause` lets the last rival's threads stop spinning.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, rival in rivals.items():
            time.sleep(pause)
            start = time.perf_counter()
            rival()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
