"""How format 1's first release read people and hashed data, so that its runs keep their data."""

import hashlib
import re
from collections.abc import Iterable

from age_datasets.faces import Faces
from age_datasets.sources.labels import label
from age_datasets.sources.listing import PHOTO_SUFFIXES

SUFFIXES = PHOTO_SUFFIXES[: PHOTO_SUFFIXES.index(".heif") + 1]


def table_people(names: Iterable[str]) -> list[str]:
    """Only tables merged spellings, and only by case and the leading zeros of a bare number."""
    spellings: dict[str, str] = {}
    given = ("" if name == "Nan" else label(name) for name in names)
    return [
        spellings.setdefault(re.sub(r"^0*(\d+)(\.0+)?$", r"\1", name.casefold()), name)
        for name in given
    ]


def fingerprints(faces: Faces) -> dict[str, str]:
    parts = {
        "files": faces.files,
        "images": faces.exact_hashes,
        "ages": faces.ages,
        "people": faces.people,
    }
    return {
        name: hashlib.sha256(str(values.tolist()).encode()).hexdigest()[:16]
        for name, values in parts.items()
    }
