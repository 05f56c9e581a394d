"""IFP under a protocol, beside nearest neighbour and chance on the same galleries."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from age_datasets import Faces, InputError
from age_datasets.metrics.bootstrap import Interval, mean_with_interval
from age_datasets.metrics.recognition import (
    ErrorRates,
    chances,
    cmc,
    error_rates,
    hits,
    impostor_sample,
    rank_accuracy,
    row_blocks,
    standings,
)
from age_datasets.progress import track
from age_datasets.protocols import Protocol, Split
from age_datasets.protocols.split import Overlap
from age_datasets.results import Record, if_known, inline
from age_datasets.threads import in_threads
from ifp.distances import Metric
from ifp.ensemble import Ensemble
from ifp.pairing import Galleries, PairTable, nearest_neighbour_scores
from ifp.selection import fit_ensemble, training_part
from ifp.settings import Settings

Table = PairTable | np.ndarray

_KEPT = 1.5  # times what one fold trains on, since each passes over its own test people
_GAP_BANDS = {"0-5": (0, 5), "5-10": (5, 10), "10-20": (10, 20), "20+": (20, np.inf)}


@dataclasses.dataclass(frozen=True)
class Figures(Record):
    """Pooled over the folds. `chosen` counts the folds that took each setting."""

    images: int
    without_match: int
    people: int
    pairs: int
    folds: int
    rank1: float | None
    chance_rank1: float
    pair_accuracy: float
    tpr: float
    tnr: float
    cmc: list[float | None]
    chosen: dict[str, int]
    rates: ErrorRates = inline()


@dataclasses.dataclass(frozen=True)
class AgeGap:
    years: str
    probes: int
    rank1: float | None
    nearest_neighbour_rank1: float | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result(Record):
    dataset: str
    synthetic: bool
    protocol: str
    features: str
    metric: str
    skipped: int
    figures: Figures = inline()
    overlap: Overlap | None = if_known()
    note: str | None = if_known()
    nearest_neighbour_rank1: float | None
    nearest_neighbour_cmc: list[float | None]
    by_mean_age_gap: list[AgeGap]
    rank1_interval: Interval | None = if_known()
    rank1_less_nearest_neighbour: Interval | None = if_known()


def evaluate(faces: Faces, settings: Settings, protocol: Protocol) -> Result:
    """Train without the held-out people, then rank their images against all individuals."""
    settings.check()
    features = settings.extract(faces)
    _, metric = settings.geometry(features)
    owners, table = owners_of(faces), pair_table(faces, features, settings)
    figures, standing = score_table(table, owners, settings, protocol)
    neighbour = _by_nearest_neighbour(faces, features, metric, settings.seed)
    neighbour[np.isnan(standing)] = np.nan  # a split column tests only some images
    stated = protocol[0] if protocol.name == "lists" else None
    return Result(
        dataset=faces.dataset,
        synthetic=faces.synthetic,
        protocol=protocol.name,
        features=settings.features,
        metric=metric,
        skipped=len(faces.skipped),
        figures=figures,
        overlap=stated.overlap(faces) if stated else None,
        note=stated.note if stated else None,
        nearest_neighbour_rank1=rank_accuracy(neighbour),
        nearest_neighbour_cmc=cmc(neighbour),
        by_mean_age_gap=[
            AgeGap(
                years,
                len(hits(standing[members])),
                rank_accuracy(standing[members]),
                rank_accuracy(neighbour[members]),
            )
            for years, members in _age_gap_bands(faces, owners).items()
        ],
        rank1_interval=mean_with_interval(chances(standing), owners),
        rank1_less_nearest_neighbour=mean_with_interval(
            chances(standing) - chances(neighbour), owners
        ),
    )


def _age_gap_bands(faces: Faces, owners: np.ndarray) -> dict[str, np.ndarray]:
    """Images by their mean distance in years from the person's other photos.

    The identity task removes the nearer photos instead; here that would shrink one gallery alone.
    """
    gaps = np.full(len(faces), np.nan)
    for owner in range(owners.max() + 1):
        rows = np.flatnonzero(owners == owner)
        others = faces.digests[rows, None] != faces.digests[rows]
        if others.any():
            years = np.abs(faces.ages[rows, None] - faces.ages[rows])
            gaps[rows] = years.mean(-1, where=others)
    return {name: (low <= gaps) & (gaps < high) for name, (low, high) in _GAP_BANDS.items()}


def owners_of(faces: Faces) -> np.ndarray:
    faces.require_people()
    return np.unique(faces.people, return_inverse=True)[1]


def _by_nearest_neighbour(
    faces: Faces, features: np.ndarray, metric: Metric, seed: int
) -> np.ndarray:
    """The `standings`, by the whole face as one region."""
    keys, owners, parts = faces.digests.tolist(), owners_of(faces), []
    for table in Galleries(features, owners, keys, 1, metric, seed).blocks(features, keys):
        own, owners = np.split(owners, [len(table)])
        scores = nearest_neighbour_scores(table)
        parts.append(standings(scores, *_mates_and_rivals(scores, own)))
    return np.concatenate(parts)


def pair_table(faces: Faces, features: np.ndarray, settings: Settings) -> PairTable:
    """A pair is the same in every fold, so it keeps the rows that the folds will train on."""
    keys, owners, seed = faces.digests.tolist(), owners_of(faces), settings.seed
    galleries = Galleries(features, owners, keys, *settings.geometry(features), seed)
    kept = training_part(owners, np.arange(len(faces)), settings.training, seed, _KEPT)
    return PairTable(galleries, features, keys, kept)


def fit_on(rows: np.ndarray, table: Table, owners: np.ndarray, settings: Settings) -> Ensemble:
    """Only these rows' people appear in the training pairs, as probes or as galleries."""
    probes, people = training_part(owners, rows, settings.training, seed := settings.seed)
    pairs, own = table[np.ix_(probes, people)], np.searchsorted(people, owners[probes])
    choices = (settings.statistics, settings.gamma)
    return fit_ensemble(pairs, own, *choices, seed=seed, training=settings.training)


class _Scored(NamedTuple):
    """Test rows. `impostor` may be a sample, and `rejected` counts the rivals voted no match."""

    rows: np.ndarray
    standing: np.ndarray
    rivals: np.ndarray
    rejected: np.ndarray
    accepted: np.ndarray
    genuine: np.ndarray
    impostor: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["_Scored"]) -> "_Scored":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def score_table(
    table: Table, owners: np.ndarray, settings: Settings, protocol: Protocol
) -> tuple[Figures, np.ndarray]:
    """Figures pooled over the folds, which hold out no image twice, and the `standings`."""
    fold = functools.partial(_fold, table, owners, settings)
    with threadpool_limits(1):  # the folds have the cores
        folds = list(track(in_threads(fold, protocol), "IFP folds", len(protocol)))
    scored, standing = _Scored.joined(own for _, own in folds), np.full((len(owners), 2), np.nan)
    standing[scored.rows] = scored.standing
    matched = ~np.isnan(scored.standing[:, 0])
    if not matched.any():
        raise InputError("no test image has another photo of its person to match: add photos")
    true_positives, true_negatives = (
        scored.accepted.mean(),
        scored.rejected.sum() / scored.rivals.sum(),
    )
    return Figures(
        images=int(matched.sum()),
        without_match=int((~matched).sum()),
        people=table.shape[1],
        pairs=int(matched.sum() + scored.rivals.sum()),
        folds=len(protocol),
        rank1=rank_accuracy(standing),
        chance_rank1=float(np.mean(1 / (1 + scored.rivals[matched]))),
        pair_accuracy=float(true_positives + true_negatives) / 2,
        tpr=float(true_positives),
        tnr=float(true_negatives),
        cmc=cmc(standing),
        chosen=dict(Counter(choice for choice, _ in folds).most_common()),
        rates=error_rates(scored.genuine, scored.impostor),
    ), standing


def _fold(
    table: Table, owners: np.ndarray, settings: Settings, split: Split
) -> tuple[str, _Scored]:
    # IFP validates inside its training people itself.
    svms = fit_on(np.union1d(split.train, split.validation), table, owners, settings)
    rng, pairs = np.random.default_rng(settings.seed), len(owners) * table.shape[1]

    def scored(rows: np.ndarray) -> _Scored:
        margins, votes = svms.vote(table[rows])
        mates, rivals = _mates_and_rivals(margins, owners[rows])
        counts = rivals.sum(-1), (rivals & ~votes).sum(-1)
        impostor = impostor_sample(margins[rivals], pairs, rng)
        return _Scored(
            rows, standings(margins, mates, rivals), *counts, votes[mates], margins[mates], impostor
        )

    blocks = row_blocks(len(split.test), math.prod(table.shape[1:]))
    return f"{svms.statistics}, gamma {svms.gamma:g}", _Scored.joined(
        scored(split.test[block]) for block in blocks
    )


def _mates_and_rivals(scores: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    candidates = np.isfinite(scores)
    mates = candidates & (owners[:, None] == np.arange(scores.shape[1]))
    return mates, candidates & ~mates
