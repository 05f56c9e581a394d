"""What the command does to its process, which the library leaves alone."""

import atexit
import contextlib
import ctypes
import gc
import logging
import os
import platform
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from age_datasets.progress import log
from age_datasets.storage.files import LOCK_FILE
from ordcon_jax.cli.output import with_flags
from ordcon_jax.training.engine.launch import Cluster
from ordcon_jax.training.engine.signals import Stopped, handling

_CACHE_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_MOST_COMPILED_BYTES = 2 * 10**9
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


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
def collecting_seldom() -> Iterator[None]:
    """Imports and tracing make a million objects that live on, and each collection visits them."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or the interpreter visits them all again as it ends
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextlib.contextmanager
def training(cluster: Cluster) -> Iterator[None]:
    """Join any other hosts. Their C++ libraries print on stdout, which is kept for the result."""
    stdout = os.dup(1)
    try:
        with contextlib.ExitStack() as held:
            if cluster != Cluster():
                os.dup2(2, 1)
                _join(cluster, held)
            held.enter_context(handling(_stop, signal.SIGTERM))
            keep_freed_memory()
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def _join(cluster: Cluster, held: contextlib.ExitStack) -> None:
    import jax

    from ordcon_jax.cli.pod import do_all_share, ending_together

    cluster.join()
    held.enter_context(ending_together())
    # JAX lets host 0 alone fill the cache, and GPUs that compile together must not wait for it.
    is_shared = do_all_share(folder := _compiled_folder())
    if not is_shared and os.environ.get(_CACHE_VARIABLE) == str(folder):
        jax.config.update("jax_enable_compilation_cache", False)


def _compiled_folder() -> Path:
    return platformdirs.user_cache_path("ordcon-jax") / "compiled"


def _stop(_: int) -> None:
    """Outside the training loop there is nothing to save. No reader may take this for damage."""
    raise KeyboardInterrupt(str(Stopped()))


def keep_compiled_programs() -> None:
    """In the user's own cache, unless they have chosen a place. Call before JAX is imported."""
    if "jax" in sys.modules or _CACHE_VARIABLE in os.environ:
        return
    folder = _compiled_folder()
    with contextlib.suppress(OSError):  # a home that cannot be written to, or locked in
        folder.mkdir(0o700, parents=True, exist_ok=True)  # what is found there is run
        with filelock.FileLock(folder / LOCK_FILE, 1, fallback_to_soft=False):
            os.environ[_CACHE_VARIABLE] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_COMPILED_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def keep_freed_memory() -> None:
    """Stop glibc handing a CPU step's scratch memory back, to fault it in again on the next."""
    import jax

    if jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
