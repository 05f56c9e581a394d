"""How format 1's first release read people, so that the runs which it stored keep their data."""

import re
from collections.abc import Iterable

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
