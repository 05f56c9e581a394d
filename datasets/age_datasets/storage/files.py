"""Whole-file reads and writes on local or remote (`gs://`, `s3://`) paths."""

import contextlib
import glob
import os
import urllib.request
import uuid
from collections.abc import Iterator
from pathlib import Path

from etils import epath

from age_datasets.errors import InputError
from age_datasets.storage.buckets import CLIENTS, BucketPath
from age_datasets.storage.guards import confirm_change

PARTIAL_SUFFIX = ".partial"
LOCK_FILE = ".lock"
LEASE_SUFFIX = ".lease"
LOCK_FILES = (LOCK_FILE, LOCK_FILE + LEASE_SUFFIX)

_SCHEME_ALIASES = {"gcs": "gs", "s3a": "s3"}
_LITTER = (*LOCK_FILES, ".DS_Store", ".gitkeep", ".keep", "Thumbs.db", "desktop.ini")


def as_path(location: str | os.PathLike[str]) -> epath.Path:
    """An absolute local path, or a path in a bucket."""
    if not is_remote(location):
        return epath.Path(os.path.abspath(local_path(location)))  # noqa: PTH100 (keeps links)
    scheme, _, rest = os.fspath(location).partition("://")
    scheme = _SCHEME_ALIASES.get(scheme.lower(), scheme.lower())
    if scheme not in CLIENTS or not rest.strip("/"):
        raise InputError(f"cannot use {location}: give a local path, gs://BUCKET or s3://BUCKET")
    return BucketPath(f"{scheme}://{rest}")


def local_path(location: str | os.PathLike[str]) -> Path:
    text = os.fspath(location)
    if is_remote(text):
        raise InputError(f"{text} is remote: copy it to this machine (host 0 of a pod)")
    if text.lower().startswith("file://"):
        text = urllib.request.url2pathname(text[len("file://") :].removeprefix("localhost"))
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for a name like ~x.jpg)


def is_file(location: str | os.PathLike[str]) -> bool:
    return (path := as_path(location)).exists() and not path.is_dir()


def is_remote(path: str | os.PathLike[str]) -> bool:
    scheme, separator, _ = os.fspath(path).partition("://")
    return bool(separator) and scheme.isalnum() and scheme.lower() != "file"


def partial_name(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}"


def partials_of(path: Path) -> list[Path]:
    """Unfinished writes of this file."""
    return list(path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}{PARTIAL_SUFFIX}"))


def is_partial(name: str) -> bool:
    return name.startswith(".") and name.endswith(PARTIAL_SUFFIX)


def is_vacant(folder: epath.Path) -> bool:
    """Holds nothing of anybody's: at most a lock, an abandoned write or empty folders."""
    return folder.is_dir() and all(
        path.name in _LITTER or is_partial(path.name) or is_vacant(path)
        for path in folder.iterdir()
    )


def read_start(path: epath.Path, length: int) -> bytes:
    if isinstance(path, BucketPath):
        return path.read_start(length)
    with Path(path).open("rb") as file:
        return file.read(length)


def write_whole(path: epath.Path, content: bytes) -> None:
    if is_remote(path):
        path.write_bytes(content)  # an object appears all at once
        return
    with whole_or_nothing(path) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def whole_or_nothing(path: os.PathLike[str]) -> Iterator[Path]:
    """A local place to write a file, which takes the name `path` once the block has ended.

    Readers see the old file or the new one, even if the process or the machine dies.
    """
    partial = Path(path).with_name(partial_name(Path(path).name))
    try:
        yield partial
        with partial.open("ab") as file:
            os.fsync(file.fileno())
        confirm_change(Path(path))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
