"""Whole-file reads and writes on local or remote (`gs://`, `s3://`) paths."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable
from typing import Any

from etils import epath

from age_datasets.errors import InputError

PARTIAL_SUFFIX = ".partial"


def as_path(location: str | os.PathLike[str]) -> epath.Path:
    path = epath.Path(location)
    if not is_remote(path):
        return path.expanduser().resolve()
    import fsspec

    # Hosts and trainers watch each other's files, and a cached listing would hide them.
    scheme = os.fspath(path).partition("://")[0]
    for protocol in ("gs", "gcs") if scheme == "gs" else (scheme,):
        fsspec.config.conf.setdefault(protocol, {})["use_listings_cache"] = False
    try:
        path.exists()
    except (ImportError, NotImplementedError) as error:
        raise InputError(
            f"cannot reach {location} ({error}): gs:// needs gcsfs, s3:// s3fs"
        ) from None
    return path


def is_remote(path: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(path)


def write_whole(path: epath.Path, content: bytes) -> None:
    """Readers see the old file or the new one, even if the process or the machine dies."""
    if is_remote(path):
        path.write_bytes(content)  # an object appears all at once
        return
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def copy_files(names: Iterable[str], source: epath.Path, target: epath.Path) -> None:
    """Copy in the order given, so that the last file can mark the copy as whole."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        with (source / name).open("rb") as reader, (target / name).open("wb") as writer:
            shutil.copyfileobj(reader, writer, 2**24)


def write_json(path: epath.Path, value: Any, indent: int | None = 1) -> None:
    write_whole(path, json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n")


def read_json(path: epath.Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged: restore it from a copy") from None


def read_versioned(path: epath.Path, newest: int) -> dict[str, Any]:
    saved = read_json(path)
    if not isinstance(saved, dict) or not isinstance(saved.get("format_version"), int):
        raise InputError(f"{path} was not written by ordcon-jax: check the path")
    if saved["format_version"] > newest:
        raise InputError(f"{path} has format {saved['format_version']}: upgrade ordcon-jax")
    return saved
