"""IFP's file format: one `.npz` of plain arrays and a JSON header, with no pickle."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from age_datasets import InputError
from age_datasets.errors import parsing, require
from age_datasets.storage.files import as_path
from age_datasets.storage.records import check_version, parse_npz, write_npz

IFP_FORMAT = 1


def save(
    path: str | os.PathLike[str], kind: str, header: dict[str, Any], arrays: dict[str, Any]
) -> None:
    text = json.dumps(
        {"format_version": IFP_FORMAT, "kind": kind, **header}, default=np.generic.item
    )
    as_path(path).parent.mkdir(parents=True, exist_ok=True)
    write_npz(as_path(path), {"header": np.array(text), **arrays}, compressed=True)


@contextlib.contextmanager
def opened(
    path: str | os.PathLike[str], kind: str
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """The header and the arrays. Whatever goes wrong in the block counts as damage."""
    content = as_path(path).read_bytes()
    with parsing(path, "check that it is an IFP model, or restore it from a copy"):
        arrays = parse_npz(content)
        header = check_version(json.loads(str(arrays.pop("header"))), IFP_FORMAT, path)
        require(header["kind"] in ("IFPClassifier", "FaceMatcher"))
        if header["kind"] != kind:
            raise InputError(
                f"{path} holds a saved {header['kind']}: open it with {header['kind']}.load"
            )
        yield header, arrays
