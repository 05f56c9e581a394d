"""IFP's files: one `.npz` of plain arrays and a JSON header, with no pickle."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from age_datasets import InputError
from age_datasets.errors import parsing, require
from age_datasets.storage.files import as_path
from age_datasets.storage.formats import Arrays, Format
from age_datasets.storage.records import parse_npz, write_npz

Header = TypeVar("Header")


@dataclasses.dataclass(frozen=True)
class ModelFile(Generic[Header]):
    """`kind` is the class whose `load` opens it."""

    kind: str
    format: Format[Header]

    def save(self, path: str | os.PathLike[str], header: Header, arrays: dict[str, Any]) -> None:
        text = json.dumps(self.format.pack(header) | {"kind": self.kind}, default=np.generic.item)
        as_path(path).parent.mkdir(parents=True, exist_ok=True)
        write_npz(as_path(path), {"header": np.array(text), **arrays}, compressed=True)

    @contextlib.contextmanager
    def opened(self, path: str | os.PathLike[str]) -> Iterator[tuple[Header, Arrays]]:
        """Whatever goes wrong in the block counts as damage."""
        content = as_path(path).read_bytes()
        with parsing(path, "check that it is an IFP model, or restore it from a copy"):
            arrays = parse_npz(content)
            saved = json.loads(str(arrays.pop("header")))
            if (kind := saved["kind"]) != self.kind:
                require(kind in ("IFPClassifier", "FaceMatcher"))
                raise InputError(f"{path} holds a saved {kind}: open it with {kind}.load")
            yield self.format.unpack(saved, arrays, path)
