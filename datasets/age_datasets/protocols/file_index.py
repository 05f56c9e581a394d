"""From a name in a list to a row of a data set."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.sources.layouts.named import NAMINGS
from age_datasets.sources.listing import PHOTO_SUFFIXES
from age_datasets.sources.text import clean

SUFFIX = "(?:" + "|".join(map(re.escape, PHOTO_SUFFIXES)) + ")"

_Known = tuple[list[str], str, int | None]  # folders, name and row


class FileIndex:
    """Finds a listed image, whatever its case and suffix, and whatever folders lie above it.

    It knows the images that were left out too, so that no other ever stands in for one of them.
    """

    def __init__(self, faces: Faces) -> None:
        # By stem and then by folder, since every person's folder may hold a 1.jpg.
        self._by_stem: dict[str, dict[str, list[_Known]]] = defaultdict(lambda: defaultdict(list))
        rows: dict[str, int | None] = {skipped.file: None for skipped in faces.skipped}
        rows |= {file: row for row, file in enumerate(faces.files.tolist())}
        for file, row in rows.items():
            folders, name = _steps(file)
            self._by_stem[_stem(name)][folders[0] if folders else ""].append((folders, name, row))
        # A public set's names are unique, and each copy of it has its own folders.
        self._folders_differ = faces.dataset in NAMINGS

    def find(self, listed: str) -> int | None:
        folders, name = _steps(listed)
        by_folder = self._by_stem.get(_stem(name), {})
        places = (folders[0], "") if folders and not self._folders_differ else by_folder
        fits = defaultdict(list)
        for own_folders, own_name, row in (one for at in places for one in by_folder.get(at, ())):
            shared = min(len(folders), len(own_folders))
            agrees = folders[:shared] == own_folders[:shared]
            if agrees or self._folders_differ:
                same_name = (own_name == name, own_name.casefold() == name.casefold())
                fits[agrees, shared, shared == len(own_folders), *same_name].append(row)
        best = fits[max(fits)] if fits else [None]
        if len(best) > 1:
            raise InputError(
                f"{listed} could be any of {len(best)} images: list it with its folder"
            )
        return best[0]

    def find_all(self, names: Iterable[str]) -> tuple[np.ndarray, int]:
        """The rows found, and how many names were not."""
        rows = [self.find(name) for name in names]
        return np.array(sorted({row for row in rows if row is not None}), int), rows.count(None)


def _steps(path: str) -> tuple[list[str], str]:
    """The folders, from the innermost out and without their case, and the name."""
    *folders, name = clean(path).replace("\\", "/").split("/")
    return [folder.casefold() for folder in folders[::-1] if folder not in ("", ".", "..")], name


def _stem(name: str) -> str:
    return re.sub(f"{SUFFIX}$", "", name.casefold()).strip()
