"""Fitting an ensemble, with its statistics and `gamma` chosen inside the training people."""

import itertools
from typing import Literal, NamedTuple, get_args

import numpy as np

from age_datasets import InputError
from age_datasets.metrics.recognition import standings
from ifp.ensemble import Ensemble, trainable

# The first of each is taken where the people are too few to validate.
STATISTICS = ("min-mean", "min", "min-mean-std", "paper")
GAMMAS = (0.01, 0.001, 0.1)
_MOST_VALIDATION_PROBES = 1500
_PROBES_IN_A_HEAT = 128
_HOPELESS = 3.5  # standard errors behind the leader

_Setting = tuple[str, float]
Training = Literal["sampled", "paper"]
MOST_SAMPLED_PROBES, MOST_SAMPLED_PAIRS = 1500, 150_000
_SAMPLED_SETS = 9


class Part(NamedTuple):
    """Rows and columns of a table of pairs, both ascending."""

    probes: np.ndarray
    people: np.ndarray


def training_part(
    owners: np.ndarray, rows: np.ndarray, training: Training, seed: int, times: float = 1
) -> Part:
    """What the SVMs learn from, among these rows, or so many `times` that much.

    All choices follow one order, so that they overlap.
    """
    if training not in get_args(Training):
        raise InputError(f"`training` must be sampled or paper, not {training}")
    people = np.unique(owners[rows])
    if training == "paper":
        return Part(rows, people)

    def in_turn(candidates: np.ndarray, is_alone: np.ndarray) -> np.ndarray:
        turn = np.random.default_rng(seed).random(len(is_alone)) + is_alone
        return candidates[turn[candidates].argsort()]

    is_alone = np.bincount(owners) == 1  # and so has no match to learn from
    people, most = in_turn(people, is_alone), round(times * MOST_SAMPLED_PROBES)
    probes = np.minimum(np.bincount(owners[rows])[people].cumsum(), most)
    people = people[probes * np.arange(1, len(people) + 1) <= times**2 * MOST_SAMPLED_PAIRS]
    theirs = in_turn(rows[np.isin(owners[rows], people)], is_alone[owners])
    return Part(np.sort(theirs[:most]), np.sort(people))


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
    if len(usable) < len(owners):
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
    candidates: list[_Setting], table: np.ndarray, owners: np.ndarray, cost: float, seed: int
) -> _Setting:
    """By mean reciprocal rank. One SVM, fitted on half of the people, ranks the other half's probes
    against everybody, and then the halves swap. Hopeless candidates drop out along the way."""
    rng = np.random.default_rng(seed)
    people = rng.permutation(np.unique(owners))
    if len(candidates) == 1 or len(people) < 4:
        return candidates[0]
    sample = rng.permutation(len(owners))[:_MOST_VALIDATION_PROBES]
    scores = dict.fromkeys(candidates, np.zeros(0))
    for half in (np.sort(people[::2]), np.sort(people[1::2])):
        inside = np.isin(owners[sample], half)
        fitting, held = sample[inside], sample[~inside]
        inner, inner_owners = table[np.ix_(fitting, half)], np.searchsorted(half, owners[fitting])
        usable = trainable(inner, inner_owners)
        if not len(usable) or not len(held):
            continue
        one_set = [rng.integers(len(half), size=len(usable))]
        inner, inner_owners = inner[usable], inner_owners[usable]
        svms = {one: Ensemble.fit(inner, inner_owners, *one, cost, one_set) for one in scores}
        for heat in np.array_split(held, max(len(held) // _PROBES_IN_A_HEAT, 1)):
            outer, mates = table[heat], owners[heat, None] == np.arange(table.shape[1])
            for one in scores:
                ahead, tied = standings(svms[one].margins(outer), mates, ~mates).T
                scores[one] = np.append(scores[one], 1 / (1 + ahead + tied / 2))
            scores = _still_in_the_race(scores)
    return _leader(scores)


def _leader(scores: dict[_Setting, np.ndarray]) -> _Setting:
    return max(scores, key=lambda one: scores[one].sum())


def _still_in_the_race(scores: dict[_Setting, np.ndarray]) -> dict[_Setting, np.ndarray]:
    best = scores[_leader(scores)]
    if len(best) < _PROBES_IN_A_HEAT:
        return scores
    return {
        one: own
        for one, own in scores.items()
        if (best - own).mean() <= _HOPELESS * (best - own).std() / np.sqrt(len(own))
    }
