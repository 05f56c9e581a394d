"""What the command does to its process, which the library leaves alone."""

import contextlib
import ctypes
import logging
import os
import platform
import sys
from collections.abc import Iterator

from age_datasets.progress import log
from ordcon_jax.cli.output import with_flags
from ordcon_jax.training.engine.launch import Cluster


class _AsFlags(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_flags(record.getMessage())


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    handler, level, propagates = logging.StreamHandler(), log.level, log.propagate
    handler.setFormatter(_AsFlags())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagates


@contextlib.contextmanager
def training(cluster: Cluster) -> Iterator[None]:
    """Join any other hosts. Their C++ libraries print on stdout, which is kept for the result."""
    stdout = os.dup(1)
    try:
        if cluster != Cluster():
            os.dup2(2, 1)
            cluster.join()
        keep_freed_memory()
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def keep_freed_memory() -> None:
    """Stop glibc handing a CPU step's scratch memory back, to fault it in again on the next."""
    import jax

    if jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
