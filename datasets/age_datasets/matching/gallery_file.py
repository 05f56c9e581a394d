"""A gallery's one file: a signature, then sealed safetensors that hold its JSON as bytes."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from age_datasets.errors import InputError, parsing, require
from age_datasets.matching.enrolment import Face
from age_datasets.matching.search_threshold import Strangers
from age_datasets.storage.files import (
    as_path,
    is_remote,
    local_path,
    partials_of,
    read_start,
    whole_or_nothing,
)
from age_datasets.storage.formats import Format
from age_datasets.storage.locks import in_turn
from age_datasets.storage.records import sealed, unsealed

Members = dict[str, dict[str, Face]]  # by name, and then by the photo's key

_SIGNATURE = b"ordcon gallery\n\0"
_OWNER_ONLY = 0o600


@dataclasses.dataclass(frozen=True)
class _Header:
    model: str


_FORMAT = Format(_Header)


class Contents(NamedTuple):
    """`strangers` is None for an empty gallery."""

    members: Members
    strangers: Strangers | None


def in_order(members: Members) -> list[tuple[str, str, Face]]:
    """By name and key, so that no answer depends on who was enrolled first."""
    return [(name, *photo) for name in sorted(members) for photo in sorted(members[name].items())]


def is_gallery(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    path = as_path(source)
    return path.exists() and not path.is_dir() and read_start(path, len(_SIGNATURE)) == _SIGNATURE


def read_gallery(path: str | os.PathLike[str], model: str) -> Contents:
    """`model` is the fingerprint of the one that will use it."""
    if not is_gallery(path):
        raise InputError(f"{path} is not a gallery, or is damaged: give one, or a new file's name")
    content = as_path(path).read_bytes()
    with parsing(path):
        arrays = safetensors.numpy.load(unsealed(content[len(_SIGNATURE) :]))
        header, arrays = _FORMAT.unpack(json.loads(arrays["header"].tobytes()), arrays, path)
        if header.model != model:
            raise InputError(
                f"{path} was enrolled by another model: use that one, or enrol the photos again "
                "in a new gallery"
            )
        members: Members = {}
        rows = zip(json.loads(arrays["photos"].tobytes()), arrays["features"], strict=True)
        for (name, key, digest), features in rows:
            members.setdefault(name, {})[key] = Face(features, digest)
        if not members:
            return Contents(members, None)
        strangers = Strangers(*(arrays[name] for name in Strangers._fields))
        require(len(strangers.cohorts) in (0, len(members)))
        return Contents(members, strangers)


def write_gallery(path: Path, model: str, contents: Contents) -> None:
    """Features are biometric data, so a new file is its owner's alone."""
    rows = in_order(contents.members)
    texts = {
        "header": _FORMAT.pack(_Header(model)),
        "photos": [(name, key, face.digest) for name, key, face in rows],
    }
    arrays = {key: np.frombuffer(json.dumps(one).encode(), np.uint8) for key, one in texts.items()}
    arrays["features"] = np.array([face.features for *_, face in rows])
    arrays |= contents.strangers._asdict() if contents.strangers else {}
    with whole_or_nothing(path) as partial:
        partial.touch(_OWNER_ONLY)
        partial.write_bytes(_SIGNATURE + sealed(safetensors.numpy.save(arrays)))
        if path.exists():
            shutil.copymode(path, partial)


def writable(path: str | os.PathLike[str]) -> Path:
    """The file itself, behind any link: a copy left there would keep whoever is removed."""
    if is_remote(path):
        raise InputError(f"a bucket cannot be locked: save the gallery here, and copy it to {path}")
    return local_path(path).resolve()


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with in_turn(path.with_name(f".{path.name}.lock")):
        for abandoned in partials_of(path):  # a killed writer's, which may hold anybody
            abandoned.unlink()
        yield
