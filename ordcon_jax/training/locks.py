"""One trainer per folder."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from age_datasets import InputError
from age_datasets.files import is_remote
from age_datasets.progress import say

LOCK_FILE = ".lock"
HEARTBEAT_SECONDS = 10.0
_MISSED_HEARTBEATS = 4


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """Hold the folder. A holder that was killed does not block the next one."""
    busy = InputError(f"another trainer is using {folder}: wait for it, or choose another --out")
    with contextlib.ExitStack() as held:
        if is_remote(folder):
            held.enter_context(_lease(folder / LOCK_FILE, busy))
        else:
            try:
                held.enter_context(filelock.FileLock(folder / LOCK_FILE, 0, thread_local=False))
            except filelock.Timeout:
                raise busy from None
        yield


@contextlib.contextmanager
def _lease(path: epath.Path, busy: InputError) -> Iterator[None]:
    """Object stores have no locks, so the holder keeps rewriting a file. No clocks are compared."""

    def read() -> str:
        try:
            return path.read_text()
        except FileNotFoundError:
            return ""

    if found := read():
        say(f"Checking whether the trainer that holds {path} is still alive")
        for _ in range(_MISSED_HEARTBEATS):
            time.sleep(HEARTBEAT_SECONDS)
            if read() not in (found, ""):
                raise busy
    holder = uuid.uuid4().hex
    path.write_text(holder)
    time.sleep(HEARTBEAT_SECONDS / 5)  # of two that start together, the later write wins
    if read() != holder:
        raise busy

    released = threading.Event()

    def beat() -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                path.write_text(f"{holder} {time.time()}")

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        path.unlink(missing_ok=True)
