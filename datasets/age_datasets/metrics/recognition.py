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
    best = np.where(mates, scores, -np.inf).max(-1, keepdims=True)
    counts = [(rivals & compare(scores, best)).sum(-1) for compare in (np.greater, np.equal)]
    return np.where(mates.any(-1, keepdims=True), np.stack(counts, -1), np.nan)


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
        kept = min(1, _MOST_IMPOSTOR_PAIRS / (len(probes) * len(gallery)))
        rng = np.random.default_rng(0)
        blocks = []
        for block in row_blocks(len(probes), len(gallery)):
            scores = probes[block] @ gallery.T
            rows, columns = self.probes[block, None], self.gallery[None, :]
            distinct = self.images[rows] != self.images[columns]
            same = self.people[rows] == self.people[columns]
            mates, rivals = distinct & same, distinct & ~same
            years = np.abs(self.ages[rows] - self.ages[columns])
            impostors, candidates = scores[rivals], np.where(distinct, scores, -np.inf)
            blocks.append(
                {"genuine": scores[mates], "impostor": impostors[rng.random(len(impostors)) < kept]}
                | {"nearest": self.gallery[candidates.argmax(-1)], "likeness": candidates.max(-1)}
                | {
                    f"gap{gap}": standings(scores, mates & (years >= gap) if gap else mates, rivals)
                    for gap in gaps
                }
            )
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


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
