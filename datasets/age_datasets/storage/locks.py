"""One writer at a time, on any storage. A holder that was killed does not block the next one."""

import contextlib
import errno
import os
import threading
import time
import uuid
from collections.abc import Iterator
from typing import IO

import filelock
from etils import epath

from age_datasets.errors import InputError, StorageError
from age_datasets.progress import log
from age_datasets.storage.files import LEASE_SUFFIX, LOCK_FILE, as_path, is_remote, write_whole
from age_datasets.storage.guards import write_guards

HEARTBEAT_SECONDS = 10.0
_MISSED_HEARTBEATS = 4
_LOOKS_PER_HEARTBEAT = 5
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


class _Busy(Exception):
    pass


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """Hold a trainer's folder, or refuse at once."""
    folder = as_path(folder)
    with contextlib.ExitStack() as held:
        try:
            _take(folder / LOCK_FILE, folder, held)
        except _Busy:
            raise InputError(
                f"another trainer is using {folder}: wait for it, or choose another `out`"
            ) from None
        yield


@contextlib.contextmanager
def in_turn(lock: os.PathLike[str]) -> Iterator[None]:
    """Wait for whoever else holds this lock file."""
    with contextlib.ExitStack() as held:
        while True:
            try:
                _take(as_path(lock), None, held)
                break
            except _Busy:
                time.sleep(0.05)
        yield


def mark_in_use(file: IO[bytes]) -> None:
    """For as long as the file, or a map of it, stays open."""
    with contextlib.suppress(ImportError, OSError):
        import fcntl

        fcntl.flock(file, fcntl.LOCK_SH)


def is_in_use(path: os.PathLike[str]) -> bool | None:
    """Whether any process has marked the file. None where the file system cannot tell."""
    try:
        import fcntl

        with open(path, "r+b") as file:  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (ImportError, OSError):
        return None
    return False


def _take(lock: epath.Path, guarded: epath.Path | None, held: contextlib.ExitStack) -> None:
    if not is_remote(lock):
        try:
            held.enter_context(
                filelock.FileLock(lock, 0, thread_local=False, fallback_to_soft=False)
            )
            return
        except filelock.Timeout:
            raise _Busy from None
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
        lock = lock.with_name(lock.name + LEASE_SUFFIX)  # trying for a lock may empty its file
    held.enter_context(_Lease(lock, guarded or lock).held())


class _Lease:
    """Where there are no locks, the holder keeps rewriting a file. No clocks are compared.

    Every change to what it guards first confirms the lease, so a holder that was cut off or
    suspended, and then replaced, writes nothing more.
    """

    def __init__(self, file: epath.Path, guarded: epath.Path) -> None:
        self.file, self.guarded = file, os.fspath(guarded)
        self.holder = uuid.uuid4().hex
        self.renewed = -float("inf")
        self.lost = False

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._acquire()
        released = threading.Event()
        heart = threading.Thread(target=self._beat, args=(released,), daemon=True)
        write_guards[self.guarded] = self._confirm
        heart.start()
        try:
            yield
        finally:
            released.set()
            heart.join()
            with contextlib.suppress(StorageError):  # it is another's now, or else it will expire
                self._confirm(os.fspath(self.file))
                self.file.unlink(missing_ok=True)
            if write_guards.get(self.guarded) == self._confirm:
                del write_guards[self.guarded]

    def _acquire(self) -> None:
        if found := self._read():
            log.info(f"Checking whether the holder of {self.file} is still alive")
            for _ in range(_MISSED_HEARTBEATS * _LOOKS_PER_HEARTBEAT):
                time.sleep(HEARTBEAT_SECONDS / _LOOKS_PER_HEARTBEAT)
                if not (now := self._read()):
                    break
                if now != found:
                    raise _Busy
        if self.guarded in write_guards:
            raise _Busy
        self._renew()
        if not self._is_ours():
            raise _Busy

    def _beat(self, released: threading.Event) -> None:
        while not released.wait(HEARTBEAT_SECONDS) and not self.lost:
            with contextlib.suppress(OSError, InputError):  # the next beat tries again
                self._renew()

    def _renew(self) -> None:
        started = time.time()
        write_whole(self.file, f"{self.holder} {started}".encode())
        if self._lapsed():
            time.sleep(HEARTBEAT_SECONDS / 5)  # of two that write together, the later one wins
        self.renewed = started

    def _lapsed(self) -> bool:
        """Whether somebody else may be about to take over. Wall time runs on through a suspend."""
        return time.time() - self.renewed > HEARTBEAT_SECONDS * (_MISSED_HEARTBEATS - 1)

    def _confirm(self, changed: str) -> None:
        if changed != os.fspath(self.file) and self._lapsed():
            self._renew()
        if self.lost or not self._is_ours():
            self.lost = True
            raise StorageError(
                f"this process lost its lease on {self.guarded} to another, and has stopped "
                "writing: let that one finish, or run the same command again"
            )

    def _is_ours(self) -> bool:
        return self._read().startswith(self.holder)

    def _read(self) -> str:
        try:
            return self.file.read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return ""
