"""The user's own embeddings as a data set: an `.npz` file in place of images."""

import hashlib
import io
import zipfile

import numpy as np
from etils import epath

from age_datasets.errors import InputError
from age_datasets.faces import MAX_AGE, Faces

_HOW_TO_SAVE = "save it with numpy.savez(file, embeddings=..., ages=..., people=...)"


def read_embeddings(path: epath.Path) -> Faces:
    """`embeddings` is `[N, d]`. `ages`, `people` and `files` are optional and `[N]`."""
    try:
        saved = dict(np.load(io.BytesIO(path.read_bytes()), allow_pickle=False))
        embeddings = saved["embeddings"].astype(np.float32)
        count, _ = embeddings.shape
        ages = saved.get("ages", np.full(count, np.nan)).astype(np.float32)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path} holds no [N, d] embeddings, or an array of Python objects: {_HOW_TO_SAVE}"
        ) from None
    blank = np.full(count, "")
    people = saved.get("people", blank).astype(str)
    files = saved.get("files", np.arange(count)).astype(str)
    if not count or any(column.shape != (count,) for column in (ages, people, files)):
        raise InputError(f"{path} needs one age, person and file per embedding: {_HOW_TO_SAVE}")
    unsound = ~np.isfinite(embeddings).all(-1) | (ages < 0) | (ages > MAX_AGE)
    if unsound.any():
        raise InputError(
            f"row {unsound.argmax()} of {path} has a non-finite embedding or an age outside "
            f"0-{MAX_AGE}: remove that row"
        )
    return Faces(
        images=np.zeros((count, 0, 0, 3), np.uint8),
        ages=ages,
        people=people,
        files=files,
        genders=blank,
        ethnicities=blank,
        digests=np.array([hashlib.sha256(row.tobytes()).hexdigest()[:24] for row in embeddings]),
        dataset="embeddings",
        embeddings=embeddings,
    )
