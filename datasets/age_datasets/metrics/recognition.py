"""Scores for recognition: ranks, ROC and MegaFace's protocol. Higher similarity is better."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from age_datasets.faces import Faces

CMC_RANKS = 20
FALSE_ACCEPT_RATES = (0.1, 0.01, 0.001)

_BLOCK_PAIRS = 2**22
_MOST_IMPOSTOR_PAIRS = 2**20


def unit_rows(embeddings: np.ndarray) -> np.ndarray:
    return embeddings / np.maximum(np.linalg.norm(embeddings, axis=-1, keepdims=True), 1e-30)


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of rows that keep a `[rows, columns]` computation small in memory."""
    size = max(1, _BLOCK_PAIRS // max(columns, 1))
    return (slice(start, start + size) for start in range(0, rows, size))


def standings(scores: np.ndarray, mates: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """`[P, 2]`: how many rivals beat each probe's best mate, and how many tie with it.

    Both are NaN for a probe without a mate. All three arguments are `[P, G]`.
    """
    best = np.where(mates, scores, -np.inf).max(-1)
    return _among(np.where(rivals, scores, np.nan), np.where(mates.any(-1), best, np.nan))


def _among(rivals: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The `standings`, from scores that are NaN for all but rivals and for an absent mate."""
    passed = (compare(rivals, best[:, None]) for compare in (np.greater, np.equal))
    counts = [np.bitwise_count(np.packbits(one, -1)).sum(-1, np.int32) for one in passed]
    return np.where(np.isnan(best[:, None]), np.nan, np.stack(counts, -1))


def chances(standing: np.ndarray, rank: int = 1) -> np.ndarray:
    """Each probe's chance of a hit within `rank`, were ties broken at random; NaN if unmatched."""
    ahead, tied = standing.T
    return np.clip((rank - ahead) / (tied + 1), 0, 1)


def hits(standing: np.ndarray, rank: int = 1) -> np.ndarray:
    """The `chances` of the matched probes."""
    return chances(standing[~np.isnan(standing[:, 0])], rank)


def rank_accuracy(standing: np.ndarray, rank: int = 1) -> float | None:
    matched = hits(standing, rank)
    return float(matched.mean()) if len(matched) else None


def cmc(standing: np.ndarray) -> list[float | None]:
    return [rank_accuracy(standing, rank) for rank in range(1, CMC_RANKS + 1)]


def impostor_sample(scores: np.ndarray, pairs: int, rng: np.random.Generator) -> np.ndarray:
    """Of a part of so many pairs, its share of the million that an ROC is drawn from."""
    count = round(len(scores) * _MOST_IMPOSTOR_PAIRS / pairs)
    return scores if count >= len(scores) else rng.choice(scores, count, False, shuffle=False)


class Search:
    """Probes against a gallery by cosine. No probe meets itself or a copy of itself.

    Args:
        probes: Rows of `faces`.
        gallery: Rows of `faces`.
    """

    def __init__(self, faces: Faces, probes: np.ndarray, gallery: np.ndarray) -> None:
        self.probes, self.gallery, self.ages = probes, gallery, faces.ages
        self.people, self.images = (
            np.unique(column, return_inverse=True)[1] for column in (faces.people, faces.digests)
        )

    def run(
        self, probes: np.ndarray, gallery: np.ndarray, gaps: Iterable[int]
    ) -> dict[str, np.ndarray]:
        """From the two sets of embeddings: "genuine" and "impostor" scores, each probe's "nearest"
        row with its "likeness", and for each gap the `standings` once the person's photos from
        fewer years away are removed."""
        probes, gallery = unit_rows(probes), unit_rows(gallery)
        rng = np.random.default_rng(0)
        images, people = self.images[self.gallery], self.people[self.gallery]

        def search(block: slice) -> dict[str, np.ndarray]:
            scores, rows = probes[block] @ gallery.T, self.probes[block]
            copies = _equal_pairs(self.images[rows], images)
            scores[copies] = -np.inf
            found = {"nearest": self.gallery[scores.argmax(-1)], "likeness": scores.max(-1)}
            probe, mate = _equal_pairs(self.people[rows], people)
            is_other = self.images[rows[probe]] != images[mate]
            probe, mate = probe[is_other], mate[is_other]
            found["genuine"] = genuine = scores[probe, mate]
            scores[copies] = scores[probe, mate] = np.nan
            sample = impostor_sample(scores.ravel(), len(probes) * len(gallery), rng)
            years = np.abs(self.ages[rows[probe]] - self.ages[self.gallery[mate]])
            for gap in gaps:
                best, far = np.full(len(rows), np.nan, scores.dtype), (years >= gap) | (not gap)
                np.fmax.at(best, probe[far], genuine[far])
                found[f"gap{gap}"] = _among(scores, best)
            return found | {"impostor": sample[~np.isnan(sample)]}

        blocks = [search(block) for block in row_blocks(len(probes), len(gallery))]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _equal_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.nonzero` of a matrix is many times slower than that of a vector."""
    return np.divmod(np.flatnonzero(first[:, None] == second), len(second))


@dataclasses.dataclass(frozen=True)
class ErrorRates:
    """The equal error rate, the true-accept rate at fixed false-accept rates, and the ROC.

    A rate that the impostor pairs are too few to resolve is left out.
    """

    eer: float | None
    tar_at_far: dict[str, float]
    roc: list[tuple[float, float]]


def error_rates(genuine: np.ndarray, impostor: np.ndarray) -> ErrorRates:
    from sklearn.metrics import roc_curve  # which the light install lacks

    if not len(genuine) or not len(impostor):
        return ErrorRates(None, {}, [])
    truth = np.arange(len(genuine) + len(impostor)) < len(genuine)
    far, tar, _ = roc_curve(truth, np.concatenate([genuine, impostor]))

    def tar_at(rate: float) -> float:
        return float(tar[np.searchsorted(far, rate, side="right") - 1])

    return ErrorRates(
        float(np.interp(1, far + tar, far)),
        {str(rate): tar_at(rate) for rate in FALSE_ACCEPT_RATES if rate * len(impostor) >= 1},
        [(rate, tar_at(rate)) for rate in np.geomspace(1 / len(impostor), 1, 40).tolist()],
    )


def megaface_hits(
    embeddings: np.ndarray, people: np.ndarray, distractors: Iterable[np.ndarray]
) -> np.ndarray:
    """For each ordered pair of one person's images: is the mate as close as every distractor?

    Distractors come as blocks of embeddings, and only each probe's best score is kept.
    """
    probes = unit_rows(embeddings)
    closest = np.full(len(probes), -np.inf)
    for embedded in distractors:
        for block in row_blocks(len(embedded), len(probes)):
            closest = np.maximum(closest, (probes @ unit_rows(embedded[block]).T).max(-1))
    outcomes = []
    for person in np.unique(people):
        rows = np.flatnonzero(people == person)
        beats = probes[rows] @ probes[rows].T >= closest[rows, None]
        outcomes.append(beats[~np.eye(len(rows), dtype=bool)])
    return np.concatenate(outcomes)
