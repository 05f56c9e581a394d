"""Our own JSON and `.npz` files. A reader checks all that it returns, so its callers need not."""

import contextlib
import functools
import hashlib
import io
import json
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from etils import epath

from age_datasets.errors import Damaged, parsing, require
from age_datasets.results import Json, as_json, nested
from age_datasets.storage.files import write_whole

T = TypeVar("T")


def read_stored(path: epath.Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise Damaged(f"{path} is missing: restore it from a copy") from None


def write_json(path: epath.Path, value: Any, indent: int | None = 1) -> None:
    write_whole(path, json.dumps(as_json(value), indent=indent, allow_nan=False).encode() + b"\n")


def read_json(path: epath.Path) -> Json:
    content = read_stored(path)
    with parsing(path):
        saved = json.loads(content)
        require(isinstance(saved, dict))
    return saved


def checked(form: type[T], value: Any) -> T:
    """Parsed JSON as a dataclass. Call it inside `parsing`."""
    value = nested(form, value)
    adapter = _adapter(cast(Hashable, form))
    return adapter.validate_json(json.dumps(value, allow_nan=False), strict=True)


@functools.cache
def _adapter(form: Any) -> Any:
    import pydantic

    return pydantic.TypeAdapter(form)


def checksum(value: Any) -> str:
    """Of JSON's values, so a file may be reformatted."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def array_checksums(arrays: Iterable[Any]) -> list[str]:
    """Sorted, so that they outlast a change of the arrays' names."""
    return sorted(hashlib.sha256(np.asarray(array).tobytes()).hexdigest() for array in arrays)


def sealed(content: bytes) -> bytes:
    return content + hashlib.sha256(content).digest()


def unsealed(stored: bytes) -> bytes:
    """Call it inside `parsing`."""
    content = stored[: -hashlib.sha256().digest_size]
    require(sealed(content) == stored)
    return content


def cached_array(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The array in an `.npy` file, which is computed again if it is missing or damaged."""
    if (array := kept_array(path)) is None:
        keep_array(path, array := compute())
    return array


def kept_array(path: Path) -> np.ndarray | None:
    with contextlib.suppress(Damaged), parsing(path):
        return np.load(io.BytesIO(unsealed(path.read_bytes())))
    return None


def keep_array(path: Path, array: np.ndarray) -> None:
    np.save(content := io.BytesIO(), array)
    write_whole(epath.Path(path), sealed(content.getvalue()))


def write_npz(path: epath.Path, arrays: dict[str, Any], *, compressed: bool = False) -> None:
    content = io.BytesIO()
    (np.savez_compressed if compressed else np.savez)(content, allow_pickle=False, **arrays)
    write_whole(path, content.getvalue())


def parse_npz(content: bytes) -> dict[str, np.ndarray]:
    """Call it inside `parsing`. The archive's own checksums cover the arrays."""
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        # NumPy stops at the length that a header states, short of where the zip is checked.
        require(archive.zip.testzip() is None)
        return dict(archive)
