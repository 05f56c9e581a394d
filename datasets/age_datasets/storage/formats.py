"""One way to write, read and migrate whatever users keep: a typed header, and arrays."""

import dataclasses
import hashlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import safetensors.numpy
from etils import epath

from age_datasets.errors import Damaged, InputError, parsing, require
from age_datasets.results import Json, as_json
from age_datasets.storage.files import write_whole
from age_datasets.storage.records import checked, checksum, read_json, read_stored, write_json

Header = TypeVar("Header")
Arrays = dict[str, Any]
Migration = Callable[[Json, Arrays], tuple[Json, Arrays]]


@dataclasses.dataclass(frozen=True)
class Format(Generic[Header]):
    """A kind of stored thing. A new field with a default needs no new version.

    Attributes:
        header: The dataclass that describes it.
        migrations: The first takes version 1 to 2, the next 2 to 3, and so on.
    """

    header: type[Header]
    migrations: tuple[Migration, ...] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def pack(self, header: Header) -> Json:
        return {"format_version": self.version} | as_json(header)

    def unpack(self, saved: Json, arrays: Arrays, path: object) -> tuple[Header, Arrays]:
        """What any version stored at `path`, in today's form."""
        migrations = self.migrations[self._version_of(saved, path) - 1 :]
        with parsing(path):
            for migrate in migrations:
                saved, arrays = migrate(saved, arrays)
            return checked(self.header, saved), arrays

    def write(self, path: epath.Path, header: Header) -> None:
        write_json(path, self.pack(header))

    def read(self, path: epath.Path) -> Header:
        return self.unpack(read_json(path), {}, path)[0]

    def write_with_arrays(self, path: epath.Path, header: Header, arrays: Arrays) -> None:
        """`path` is the JSON file. It is written last, and seals the safetensors beside it."""
        # safetensors writes an array's memory as it lies, so each must be in row-major order.
        content = safetensors.numpy.save({k: np.asarray(a, order="C") for k, a in arrays.items()})
        saved = self.pack(header) | {"sha256": hashlib.sha256(content).hexdigest()}
        write_whole(path.with_suffix(".safetensors"), content)
        write_json(path, {"checksum": checksum(saved)} | saved)

    def read_with_arrays(self, path: epath.Path) -> tuple[Header, Arrays]:
        saved, arrays_file = read_json(path), path.with_suffix(".safetensors")
        is_sealed = self._version_of(saved, path) > 1 or "checksum" in saved
        content = read_stored(arrays_file)
        with parsing(path):
            require(not is_sealed or saved.pop("checksum") == checksum(saved))
        with parsing(f"{arrays_file} or {path.name}"):
            require(saved.get("sha256") in (None, hashlib.sha256(content).hexdigest()))
            arrays = safetensors.numpy.load(content)
        return self.unpack(saved, arrays, path)

    def _version_of(self, saved: Json, path: object) -> int:
        version = saved.get("format_version")
        if not isinstance(version, int) or version < 1:
            raise Damaged(f"{path} is damaged, or was not written by ordcon-jax: check the path")
        if version > self.version:
            raise InputError(f"{path} has format {version}: upgrade ordcon-jax")
        return version
