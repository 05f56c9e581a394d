"""Fitting an ensemble, with its statistics and `gamma` chosen inside the training people."""

import itertools
from typing import Literal, get_args

import numpy as np

from age_datasets import InputError
from age_datasets.metrics.recognition import standings
from ifp.ensemble import Ensemble, trainable

# The first of each is taken where the people are too few to validate.
STATISTICS = ("min-mean", "min", "min-mean-std", "paper")
GAMMAS = (0.01, 0.001, 0.1)
_MOST_VALIDATION_PROBES = 1500

Training = Literal["sampled", "paper"]
MOST_SAMPLED_PROBES = 1500
_SAMPLED_SETS = 9


def training_probes(
    owners: np.ndarray,
    rows: np.ndarray,
    training: Training,
    seed: int,
    most: int = MOST_SAMPLED_PROBES,
) -> np.ndarray:
    """Those of the rows that the SVMs learn from. All choices follow one order, so they overlap."""
    if training not in get_args(Training):
        raise InputError(f"`training` must be sampled or paper, not {training}")
    if training == "paper":
        return rows
    is_alone = np.bincount(owners)[owners] == 1  # and so has no match to learn from
    turn = np.random.default_rng(seed).random(len(owners)) + is_alone
    return np.sort(rows[turn[rows].argsort()[:most]])


def fit_ensemble(
    table: np.ndarray,
    owners: np.ndarray,
    statistics: str = "auto",
    gamma: float | str = "auto",
    cost: float = 1.0,
    seed: int = 0,
    n_jobs: int | None = None,
    training: Training = "paper",
) -> Ensemble:
    """`table` pairs every training probe with every training individual."""
    if statistics != "auto" and statistics not in STATISTICS:
        raise InputError(f"statistics must be auto, {', '.join(STATISTICS)}; not {statistics}")
    if gamma != "auto" and (isinstance(gamma, str) or not 0 < gamma < 1e6):
        raise InputError(f"gamma must be auto or a positive number below a million, not {gamma}")
    usable = trainable(table, owners)
    if not len(usable):
        raise InputError("IFP needs two training people with two different photos each: add photos")
    table, owners = table[usable], owners[usable]
    names = STATISTICS if statistics == "auto" else (statistics,)
    gammas = GAMMAS if gamma == "auto" else (float(gamma),)
    choice = _choose(list(itertools.product(names, gammas)), table, owners, cost, seed)
    # A sampled set pairs each probe with an individual of its own, so a few cover everybody.
    drawn = np.random.default_rng(seed).integers(table.shape[1], size=(_SAMPLED_SETS, len(owners)))
    return Ensemble.fit(
        table, owners, *choice, cost, None if training == "paper" else drawn, n_jobs
    )


def _choose(
    candidates: list[tuple[str, float]],
    table: np.ndarray,
    owners: np.ndarray,
    cost: float,
    seed: int,
) -> tuple[str, float]:
    """By mean reciprocal rank. One SVM, fitted on half of the people, ranks the other half's probes
    against everybody, and then the halves swap."""
    rng = np.random.default_rng(seed)
    people = rng.permutation(np.unique(owners))
    if len(candidates) == 1 or len(people) < 4:
        return candidates[0]
    sample = rng.permutation(len(owners))[:_MOST_VALIDATION_PROBES]
    scores = np.zeros(len(candidates))
    for half in (np.sort(people[::2]), np.sort(people[1::2])):
        inside = np.isin(owners[sample], half)
        fitting, held = sample[inside], sample[~inside]
        inner, inner_owners = table[np.ix_(fitting, half)], np.searchsorted(half, owners[fitting])
        usable = trainable(inner, inner_owners)
        if not len(usable) or not len(held):
            continue
        one_set = [rng.integers(len(half), size=len(usable))]
        inner, inner_owners = inner[usable], inner_owners[usable]
        outer, mates = table[held], owners[held, None] == np.arange(table.shape[1])
        for place, candidate in enumerate(candidates):
            svm = Ensemble.fit(inner, inner_owners, *candidate, cost, one_set)
            ahead, tied = standings(svm.margins(outer), mates, ~mates).T
            scores[place] += (1 / (1 + ahead + tied / 2)).sum()
    return candidates[int(scores.argmax())]
