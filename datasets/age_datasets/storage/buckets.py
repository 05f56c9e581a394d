"""Paths in object stores, on fsspec's single-object calls.

The clients' other calls read `run[1]` as a pattern, create a bucket that is missing, and list a
console's empty "folder" object as a child of itself.
"""

import errno
import os
import posixpath
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import tenacity
from etils.epath import backend, gpath

from age_datasets.errors import InputError, StorageError
from age_datasets.storage.guards import confirm_change

T = TypeVar("T")

CLIENTS = {
    "gs": "ordcon-jax's [gcs] extra",
    "s3": "ordcon-jax's [s3] extra",
    "az": "adlfs",
    "hf": "huggingface-hub",
}
FIRST_RETRY_SECONDS = 0.5
_ATTEMPTS = 7  # half a minute of waiting, on top of the clients' own retries
_COPIED_AT_A_TIME = 2**24


class BucketPath(gpath.PosixGPath):
    """Passing failures are retried; what is left is `FileNotFoundError` or `StorageError`."""

    # For whatever is not written out here. Left alone, epath takes TensorFlow's if it is installed.
    _backend = backend.fsspec_backend

    def exists(self) -> bool:
        return self._kind() is not None

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def iterdir(self) -> Iterator[Self]:
        return (self / name for name in self._children())

    def read_bytes(self) -> bytes:
        return self._call(lambda client, url: client.cat_file(url))

    def size(self) -> int:
        return self._call(lambda client, url: client.info(url))["size"]

    def read_start(self, length: int) -> bytes:
        def read(client: Any, url: str) -> bytes:
            with client.open(url, "rb", block_size=length) as file:
                return file.read(length)

        return self._call(read)

    def download(self, target: Path) -> None:
        def copy(client: Any, url: str) -> None:
            with client.open(url, "rb") as reader, target.open("wb") as writer:
                shutil.copyfileobj(reader, writer, _COPIED_AT_A_TIME)

        self._call(copy)

    def download_tree(self, target: Path) -> None:
        target.mkdir()
        for name, kind in self._children().items():
            child = self / name
            (child.download_tree if kind == "directory" else child.download)(target / name)

    def write_bytes(self, data: bytes) -> int:
        self._write(lambda client, url: client.pipe_file(url, data))
        return len(data)

    def upload(self, source: Path) -> None:
        self._write(lambda client, url: client.put_file(os.fspath(source), url))

    def mkdir(self, *_: Any, **__: Any) -> None:
        """A folder exists once it holds an object."""

    def unlink(self, missing_ok: bool = False) -> None:
        try:
            self._change(lambda client, url: client.rm_file(url))
        except FileNotFoundError:
            if not missing_ok:
                raise

    def rmtree(self, missing_ok: bool = False) -> None:
        for name, kind in self._children().items():
            child = self / name
            (child.rmtree if kind == "directory" else child.unlink)(missing_ok=True)

    def _kind(self) -> str | None:
        try:
            return self._call(lambda client, url: client.info(url))["type"]
        except FileNotFoundError:
            return None

    def _children(self) -> dict[str, str]:
        try:
            entries = self._call(lambda client, url: client.ls(url, detail=True))
        except FileNotFoundError:
            return {}
        own = os.fspath(self).partition("://")[2]
        paths = {entry["name"].rstrip("/"): entry["type"] for entry in entries}
        return {posixpath.basename(path): kind for path, kind in paths.items() if path != own}

    def _write(self, action: Callable[[Any, str], object]) -> None:
        try:
            self._change(action)
        except FileNotFoundError:
            raise InputError(
                f"there is no bucket {self.parts[2]} to write {self} to: check its name, or "
                "create it"
            ) from None

    def _change(self, action: Callable[[Any, str], object]) -> None:
        def guarded(client: Any, url: str) -> None:
            confirm_change(self)
            action(client, url)

        self._call(guarded)

    def _call(self, action: Callable[[Any, str], T]) -> T:
        client = _client(self.parts[1])
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_exponential(FIRST_RETRY_SECONDS),
            stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_after_delay(120),
            reraise=True,
        )
        try:
            return retrying(action, client, os.fspath(self))
        except (FileNotFoundError, StorageError):
            raise
        except Exception as error:  # the clients' own errors share no base class
            if _is_local(error):
                raise
            raise StorageError(
                f"cannot reach {self} ({type(error).__name__}: {str(error)[:200]}): check the "
                "name, the credentials and the network, and run the same command again"
            ) from error


def _client(scheme: str) -> Any:
    import fsspec

    try:
        # Hosts and trainers watch each other's files, and a cached listing would hide them.
        return fsspec.filesystem(scheme, use_listings_cache=False)
    except ImportError:
        raise InputError(f"{scheme}:// needs {CLIENTS[scheme]}: install it") from None


def _is_local(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _may_pass(error: BaseException) -> bool:
    status = getattr(error, "code", None)
    refused = (
        isinstance(error, FileNotFoundError | PermissionError | StorageError | ValueError)
        or (status in range(400, 500) and status not in (408, 429))
        or type(error).__name__ in ("NoCredentialsError", "ParamValidationError")
        or str(error).startswith("Forbidden")
    )
    return isinstance(error, Exception) and not refused and not _is_local(error)
