"""The five MORPH II settings. Each returns the (training, test) rows of its folds."""

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.protocols.split import NO_ROWS, Split, deal

_PEOPLE = 13_617
_NEARLY_ALL_PEOPLE = 13_000
_SETTING_III_IMAGES = 5_492


def setting_i(group: np.ndarray, rng: np.random.Generator) -> list[Split]:
    """Ten random 80/20 splits by person."""
    tests = (deal(group, 5, rng) == 0 for _ in range(10))
    return [Split(np.flatnonzero(~test), NO_ROWS, np.flatnonzero(test)) for test in tests]


def setting_ii(faces: Faces, rng: np.random.Generator) -> list[Split]:
    """Train on S1, then on S2, and test on all the rest.

    Each subset has as many Black as White faces, and up to three men to a woman. As in the
    published lists, they are drawn by image, so a person can be on both sides.
    """
    cells = {
        (race, gender): rng.permutation(
            np.flatnonzero((faces.ethnicities == race) & (faces.genders == gender))
        )
        for race in ("Black", "White")
        for gender in ("male", "female")
    }
    women = min(len(cells[race, "female"]) for race in ("Black", "White")) // 2
    men = min(3 * women, *(len(cells[race, "male"]) // 2 for race in ("Black", "White")))
    if not men:
        raise InputError("morph-ii needs Black and White men and women: include MORPH's CSV")
    sizes = {"male": men, "female": women}
    subsets = (
        np.concatenate([rows[half::2][: sizes[gender]] for (_, gender), rows in cells.items()])
        for half in (0, 1)
    )
    return [train_on(subset, faces) for subset in subsets]


def train_on(subset: np.ndarray, faces: Faces) -> Split:
    return Split(np.sort(subset), NO_ROWS, np.setdiff1d(np.arange(len(faces)), subset))


def setting_iii(faces: Faces, rng: np.random.Generator) -> list[Split]:
    """Five folds, by image, of 5,492 White faces."""
    white = np.flatnonzero(faces.ethnicities == "White")
    if not len(white):
        raise InputError("morph-iii needs race labels: include MORPH's CSV")
    rows = np.sort(rng.permutation(white)[:_SETTING_III_IMAGES])
    note = "" if len(rows) == _SETTING_III_IMAGES else f"{len(rows)} images in place of 5,492"
    fold = deal(faces.digests[rows], 5, rng)
    return [Split(rows[fold != k], NO_ROWS, rows[fold == k], note=note) for k in range(5)]


def identity_setting(faces: Faces, test_people: int, rng: np.random.Generator) -> list[Split]:
    """Each test person's youngest image is the gallery, and the oldest is the probe."""
    faces.require_people()
    faces.require_labels()
    _, distinct = np.unique(faces.digests, return_index=True)
    by_age = distinct[np.lexsort((distinct, faces.ages[distinct], faces.people[distinct]))]
    names, first, counts = np.unique(faces.people[by_age], return_index=True, return_counts=True)
    wanted = test_people
    if len(names) < _NEARLY_ALL_PEOPLE:
        wanted = max(2, round(test_people * len(names) / _PEOPLE))
    chosen = np.sort(rng.permutation(np.flatnonzero(counts > 1))[:wanted])
    gallery, probes = by_age[first[chosen]], by_age[first[chosen] + counts[chosen] - 1]
    held_out = np.isin(faces.people, names[chosen])
    train = np.flatnonzero(~np.isin(faces.digests, faces.digests[held_out]))
    note = "" if len(chosen) == test_people else f"{len(chosen)} test people, not {test_people:,}"
    return [Split(train, NO_ROWS, probes, gallery, note)]
