"""IFP under a protocol, beside nearest neighbour and chance on the same galleries."""

import dataclasses
from collections import Counter

import joblib
import numpy as np

from age_datasets import Faces, InputError
from age_datasets.metrics.recognition import (
    ErrorRates,
    cmc,
    error_rates,
    hits,
    rank_accuracy,
    standings,
)
from age_datasets.progress import track
from age_datasets.protocols import Protocol, Split
from age_datasets.protocols.split import Overlap
from age_datasets.results import Record, if_known, inline
from ifp.distances import Metric
from ifp.ensemble import Ensemble
from ifp.pairing import Galleries, nearest_neighbour_scores
from ifp.selection import fit_ensemble
from ifp.settings import Settings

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


def evaluate(faces: Faces, settings: Settings, protocol: Protocol) -> Result:
    """Train without the held-out people, then rank their images against all individuals."""
    settings.check()
    features = settings.extract(faces)
    regions, metric = settings.geometry(features)
    table = pair_table(faces, features, regions, metric, settings.seed)
    whole_face = table if regions == 1 else pair_table(faces, features, 1, metric, settings.seed)
    owners = owners_of(faces)
    _, neighbour = _rank(nearest_neighbour_scores(whole_face), owners)
    figures, standing = score_table(table, owners, settings, protocol)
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


def pair_table(
    faces: Faces, features: np.ndarray, regions: int, metric: Metric, seed: int
) -> np.ndarray:
    """Every image against every individual. A pair is the same in every fold, so this runs once."""
    keys = faces.digests.tolist()
    return Galleries(features, owners_of(faces), keys, regions, metric, seed).pair(features, keys)


def fit_on(rows: np.ndarray, table: np.ndarray, owners: np.ndarray, settings: Settings) -> Ensemble:
    """Only these rows' people appear in the training pairs, as probes or as galleries."""
    people, own = np.unique(owners[rows], return_inverse=True)
    choices = (settings.statistics, settings.gamma)
    return fit_ensemble(table[np.ix_(rows, people)], own, *choices, seed=settings.seed)


def score_table(
    table: np.ndarray, owners: np.ndarray, settings: Settings, protocol: Protocol
) -> tuple[Figures, np.ndarray]:
    """Figures pooled over the folds, which hold out no image twice, and the `standings`."""
    margins, votes = np.full(table.shape[:2], -np.inf), np.empty(table.shape[:2], bool)
    tested = np.zeros(len(table), bool)
    choices: Counter[str] = Counter()
    jobs = (joblib.delayed(_fold)(table, owners, settings, split) for split in protocol)
    folds = joblib.Parallel(n_jobs=-1, return_as="generator")(jobs)
    for test, choice, outcome in track(folds, "IFP folds", len(protocol)):
        (margins[test], votes[test]), tested[test] = outcome, True
        choices[choice] += 1

    mates, standing = _rank(margins, owners)
    rivals = np.isfinite(margins) & ~mates
    matched = mates.any(-1)
    if not matched.any():
        raise InputError("no test image has another photo of its person to match: add photos")
    true_positives, true_negatives = votes[mates].mean(), 1 - votes[rivals].mean()
    return Figures(
        images=int(matched.sum()),
        without_match=int((tested & ~matched).sum()),
        people=table.shape[1],
        pairs=int((mates | rivals).sum()),
        folds=len(protocol),
        rank1=rank_accuracy(standing),
        chance_rank1=float(np.mean(1 / (1 + rivals[matched].sum(-1)))),
        pair_accuracy=float(true_positives + true_negatives) / 2,
        tpr=float(true_positives),
        tnr=float(true_negatives),
        cmc=cmc(standing),
        chosen=dict(choices.most_common()),
        rates=error_rates(margins[mates], margins[rivals]),
    ), standing


def _fold(
    table: np.ndarray, owners: np.ndarray, settings: Settings, split: Split
) -> tuple[np.ndarray, str, tuple[np.ndarray, np.ndarray]]:
    # IFP validates inside its training people itself.
    svms = fit_on(np.union1d(split.train, split.validation), table, owners, settings)
    return split.test, f"{svms.statistics}, gamma {svms.gamma:g}", svms.vote(table[split.test])


def _rank(scores: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    candidates = np.isfinite(scores)
    mates = candidates & (owners[:, None] == np.arange(scores.shape[1]))
    return mates, standings(scores, mates, candidates & ~mates)
