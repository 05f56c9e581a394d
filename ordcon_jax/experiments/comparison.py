"""From the arms' scores to a table."""

from typing import Any

import numpy as np

from age_datasets import Faces
from age_datasets.metrics.recognition import chances
from age_datasets.protocols.split import groups
from ordcon_jax.evaluation import scoring
from ordcon_jax.evaluation.ordered_scores import Scores
from ordcon_jax.experiments.bootstrap import mean_with_interval

_ALSO_SHOWN = ("baseline_mae", "cs5", "div", "coverage", "interval_width", "eer", "age_probe_mae")


def compare(arms: dict[str, list[Scores]], faces: Faces) -> dict[str, Any]:
    """Each arm has one set of scores per seed. An image counts with its mean over the seeds, so
    the intervals cover the choice of people, and `std_over_seeds` the luck of training."""
    group = groups(faces)
    values = {name: [_per_image(scores, len(faces)) for scores in arms[name]] for name in arms}
    first = next(iter(values.values()))
    rows: list[dict[str, Any]] = []
    for name, seeds in values.items():
        row: dict[str, Any] = {"name": name}
        for measure in seeds[0]:
            own, others = (_mean([seed[measure] for seed in arm]) for arm in (seeds, first))
            if figure := mean_with_interval(own, group):
                by_seed = [np.nanmean(seed[measure]) for seed in seeds]
                row[measure] = figure | {
                    "std_over_seeds": float(np.std(by_seed, ddof=1)) if len(seeds) > 1 else None,
                    "less_first": mean_with_interval(own - others, group) if rows else None,
                }
        summaries = [scoring.summarise(scores) for scores in arms[name]]
        for measure in _ALSO_SHOWN:
            if None not in (figures := [summary.get(measure) for summary in summaries]):
                row[measure] = float(np.mean(figures))  # type: ignore[arg-type]
        rows.append(row)
    scored = np.unique(np.concatenate([scores["rows"] for scores in next(iter(arms.values()))]))
    return scoring.describe(faces) | {"images": len(scored), "arms": rows}


def _per_image(scores: Scores, images: int) -> dict[str, np.ndarray]:
    """By row of the data set, with NaN where an image was not scored."""
    if "truth" in scores:
        measures = {"mae": np.abs(scores["age"] - scores["truth"])}
    else:
        gaps = {"rank1": "model.gap0", "rank1_gap10": "model.gap10"}
        measures = {name: chances(scores[column]) for name, column in gaps.items()}
    times = np.bincount(scores["rows"], minlength=images)  # some protocols' folds overlap
    with np.errstate(invalid="ignore"):
        return {
            name: np.bincount(scores["rows"], values, images) / times
            for name, values in measures.items()
        }


def _mean(seeds: list[np.ndarray]) -> np.ndarray:
    """Under a random protocol, each seed scores other images."""
    with np.errstate(invalid="ignore"):
        return np.nansum(seeds, 0) / np.isfinite(seeds).sum(0)
