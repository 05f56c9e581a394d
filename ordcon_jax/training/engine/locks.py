"""One trainer per folder."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from age_datasets import InputError
from age_datasets.errors import StorageError
from age_datasets.progress import log
from age_datasets.storage.buckets import BucketPath, write_guards
from age_datasets.storage.files import LOCK_FILE, as_path

HEARTBEAT_SECONDS = 10.0
_MISSED_HEARTBEATS = 4


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """Hold the folder. A holder that was killed does not block the next one."""
    folder = as_path(folder)
    with contextlib.ExitStack() as held:
        if isinstance(folder, BucketPath):
            held.enter_context(_Lease(folder).held())
        else:
            try:
                held.enter_context(filelock.FileLock(folder / LOCK_FILE, 0, thread_local=False))
            except filelock.Timeout:
                raise _busy(folder) from None
        yield


def _busy(folder: epath.Path) -> InputError:
    return InputError(f"another trainer is using {folder}: wait for it, or choose another `out`")


class _Lease:
    """Object stores have no locks, so the holder keeps rewriting a file. No clocks are compared.

    Every change to the folder first confirms the lease, so a holder that was cut off or suspended,
    and then replaced, writes nothing more.
    """

    def __init__(self, folder: BucketPath) -> None:
        self.folder, self.file = folder, folder / LOCK_FILE
        self.holder = uuid.uuid4().hex
        self.renewed = -float("inf")
        self.lost = False

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._acquire()
        released = threading.Event()
        heart = threading.Thread(target=self._beat, args=(released,), daemon=True)
        write_guards[self.folder] = self._confirm
        heart.start()
        try:
            yield
        finally:
            released.set()
            heart.join()
            with contextlib.suppress(StorageError):  # it is another's now, or else it will expire
                self.file.unlink(missing_ok=True)
            if write_guards.get(self.folder) == self._confirm:
                del write_guards[self.folder]

    def _acquire(self) -> None:
        if found := self._read():
            log.info(f"Checking whether the trainer that holds {self.file} is still alive")
            for _ in range(_MISSED_HEARTBEATS):
                time.sleep(HEARTBEAT_SECONDS)
                if self._read() not in (found, ""):
                    raise _busy(self.folder)
        if self.folder in write_guards:
            raise _busy(self.folder)
        self._renew()
        if not self._is_ours():
            raise _busy(self.folder)

    def _beat(self, released: threading.Event) -> None:
        while not released.wait(HEARTBEAT_SECONDS) and not self.lost:
            with contextlib.suppress(OSError, InputError):  # the next beat tries again
                self._renew()

    def _renew(self) -> None:
        started = time.time()
        self.file.write_bytes(f"{self.holder} {started}".encode())
        if self._lapsed():
            time.sleep(HEARTBEAT_SECONDS / 5)  # of two that write together, the later one wins
        self.renewed = started

    def _lapsed(self) -> bool:
        """Whether somebody else may be about to take over. Wall time runs on through a suspend."""
        return time.time() - self.renewed > HEARTBEAT_SECONDS * (_MISSED_HEARTBEATS - 1)

    def _confirm(self, changed: BucketPath) -> None:
        if changed != self.file and self._lapsed():
            self._renew()
        if self.lost or not self._is_ours():
            self.lost = True
            raise StorageError(
                f"this trainer lost its lease on {self.folder} to another, and has stopped "
                "writing: let that one finish, or run the same command again"
            )

    def _is_ours(self) -> bool:
        return self._read().startswith(self.holder)

    def _read(self) -> str:
        try:
            return self.file.read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return ""
