"""IFP's file format: one `.npz` of plain arrays and a JSON header, with no pickle."""

import io
import json
import os
import zipfile
from typing import Any

import numpy as np

from age_datasets import InputError
from age_datasets.files import as_path, write_whole

IFP_FORMAT = 1


def save(
    path: str | os.PathLike[str], kind: str, header: dict[str, Any], arrays: dict[str, Any]
) -> None:
    text = json.dumps(
        {"format_version": IFP_FORMAT, "kind": kind, **header}, default=np.generic.item
    )
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, header=np.array(text), **arrays)
    as_path(path).parent.mkdir(parents=True, exist_ok=True)
    write_whole(as_path(path), content.getvalue())


def load(path: str | os.PathLike[str], kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        arrays = dict(np.load(io.BytesIO(as_path(path).read_bytes()), allow_pickle=False))
        header = json.loads(str(arrays.pop("header")))
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged or not an IFP model: check the path") from None
    if header["format_version"] > IFP_FORMAT:
        raise InputError(f"{path} has format {header['format_version']}: upgrade ordcon-jax")
    if header["kind"] != kind:
        raise InputError(
            f"{path} holds a saved {header['kind']}: open it with {header['kind']}.load"
        )
    return header, arrays
