"""The user's own embeddings as a data set: an `.npz` file in place of images."""

import hashlib
from collections import defaultdict

import numpy as np
from etils import epath

from age_datasets.errors import Damaged, InputError, parsing
from age_datasets.faces import MAX_AGE, Faces, Skipped
from age_datasets.options import NOBODY, DataOptions
from age_datasets.sources.columns import (
    UnusedColumn,
    doubt_about,
    find_columns,
    lacks_people,
    no_such_column,
)
from age_datasets.sources.labels import label, unify_people
from age_datasets.sources.layouts.selection import select
from age_datasets.storage.records import parse_npz

_HOW_TO_SAVE = "save it with numpy.savez(file, embeddings=..., ages=..., people=...)"
_FIRST_EDITION_KEYS = {"embeddings", "ages", "people", "files"}
# One vector for this many people, or else this many ages, is nobody's face.
_MOST_OWNERS = {"people": 2, "ages": 5}
_SHORTEST_CONSTANT = 4


def read_embeddings(path: epath.Path, options: DataOptions) -> Faces:
    """`embeddings` is `[N, d]`. The other keys are optional, `[N]`, and named as columns are."""
    embeddings, ages, values, text, doubt = _parse(path, options)
    count = len(embeddings)
    hashes = np.array([hashlib.sha256(row.tobytes()).hexdigest()[:24] for row in embeddings])
    reasons = np.full(count, "", object)
    if not options.first_edition:
        labels = ages if values is None else values
        reasons[_placeholders(embeddings, hashes, text["person"], labels)] = (
            "a placeholder, no face"
        )
        real = np.flatnonzero(reasons == "")
        known = [None if np.isnan(age) else age for age in ages[real].tolist()]
        reasons[real] = select(text["person"][real].tolist(), known, options)
    kept = reasons == ""
    unsound = kept & (~np.isfinite(embeddings).all(-1) | (ages < 0) | (ages > MAX_AGE))
    if values is not None and np.isinf(values).any():
        raise InputError(f"{path} has an infinite {options.label}: remove that row")
    if unsound.any():
        raise InputError(
            f"row {unsound.argmax()} of {path} has a non-finite embedding or an age outside "
            f"0-{MAX_AGE}: remove that row"
        )
    if not kept.any():
        raise InputError(f"every row of {path} is {reasons[0]}: check how it was made")
    return Faces(
        images=np.zeros((kept.sum(), 0, 0, 3), np.uint8),
        ages=ages[kept],
        people=text["person"][kept],
        files=text["file"][kept],
        genders=text["gender"][kept],
        ethnicities=text["ethnicity"][kept],
        digests=hashes[kept],
        dataset="embeddings",
        skipped=tuple(map(Skipped, text["file"][~kept].tolist(), reasons[~kept])),
        embeddings=embeddings[kept],
        parts=text["split"][kept],
        doubt=doubt,
        label=options.label_name,
        values=None if values is None else values[kept],
    )


def _parse(
    path: epath.Path, options: DataOptions
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, dict[str, np.ndarray], str]:
    """The embeddings, the ages, another label, the text columns, and any doubt about the people."""
    content = path.read_bytes()
    try:
        with parsing(path):
            saved = parse_npz(content)
            if options.first_edition:
                saved = {key: saved[key] for key in _FIRST_EDITION_KEYS & saved.keys()}
            with np.errstate(over="ignore"):
                embeddings = saved.pop("embeddings").astype(np.float32, casting="same_kind")
            count, _ = embeddings.shape
            keys = list(saved)
            used = {kind: keys[at] for kind, at in find_columns(keys, options, path).items()}
            ages = saved.get(used.get("age", ""), np.full(count, np.nan)).astype(np.float32)
            values = saved[used["label"]].astype(np.float64) if "label" in used else None
            columns = {key: _text(saved[key]) for key in keys if saved[key].shape == (count,)}
    except Damaged:
        raise Damaged(
            f"{path} is damaged, or holds no [N, d] embeddings, or holds Python objects or text "
            f"that is not UTF-8: {_HOW_TO_SAVE}"
        ) from None
    if not embeddings.size or any(key not in columns for key in used.values()):
        raise InputError(f"{path} needs one age, person and file per embedding: {_HOW_TO_SAVE}")
    if "person" not in used and options.person_column not in (None, NOBODY):
        raise no_such_column(options.person_column, "person_column", columns, path)
    if values is None and not options.is_of_ages:
        raise no_such_column(options.label, "label", columns, path)

    unused = [UnusedColumn(key, columns[key]) for key in columns if key not in used.values()]
    for column in unused:
        if column.names_parts:
            used.setdefault("split", column.title)
    text = {
        kind: [label(value) for value in columns.get(used.get(kind, ""), [""] * count)]
        for kind in ("person", "gender", "ethnicity", "split")
    }
    text["file"] = columns.get(used.get("file", "")) or list(map(str, range(count)))
    if options.first_edition:
        text["person"] = columns.get("people", text["person"])
    else:
        text["person"] = unify_people(text["person"])
    if options.person_column == NOBODY:
        text["person"] = [""] * count
    is_doubtful = not options.person_column and lacks_people(text["person"], used.get("person", ""))
    doubt = doubt_about(unused, path) if is_doubtful else ""
    arrays = {kind: np.array(cells, str) for kind, cells in text.items()}
    return embeddings, ages, values, arrays, doubt


def _text(column: np.ndarray) -> list[str]:
    return (np.char.decode(column) if column.dtype.kind == "S" else column.astype(str)).tolist()


def _placeholders(
    embeddings: np.ndarray, hashes: np.ndarray, people: np.ndarray, ages: np.ndarray
) -> np.ndarray:
    """What a failed detection leaves: zeros, NaN, one constant, or one vector for all failures."""
    is_constant = (embeddings == embeddings[:, :1]).all(-1)
    is_constant &= embeddings.shape[1] >= _SHORTEST_CONSTANT
    kind, labels = ("people", people) if (people != "").any() else ("ages", ages.astype(str))
    owners = defaultdict(set)
    for digest, owner in zip(hashes.tolist(), labels.tolist(), strict=True):
        owners[digest].add(owner)
    is_shared = np.array([len(owners[digest]) > _MOST_OWNERS[kind] for digest in hashes.tolist()])
    return is_constant | is_shared | ~embeddings.any(-1) | np.isnan(embeddings).all(-1)
