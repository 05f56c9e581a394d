"""From the arms' scores to a table."""

import dataclasses

import numpy as np

from age_datasets import Faces
from age_datasets.protocols.split import groups
from age_datasets.results import Record, if_known, inline
from ordcon_jax.evaluation.results import Result
from ordcon_jax.evaluation.scorer import Scores
from ordcon_jax.evaluation.scoring import SCORERS, Context
from ordcon_jax.experiments.bootstrap import Interval, mean_with_interval

_ALSO_SHOWN = ("baseline_mae", "cs5", "div", "coverage", "interval_width", "eer", "age_probe_mae")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measure:
    """A row counts with its mean over the seeds, so the intervals cover the choice of people, and
    `std_over_seeds` the luck of training. `less_first` is the paired difference from the first arm.
    """

    interval: Interval = inline()
    std_over_seeds: float | None
    less_first: Interval | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arm:
    name: str
    measures: dict[str, Measure] = inline()
    means: dict[str, float] = inline()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison(Record):
    """An experiment's result.

    Attributes:
        chosen: By arm, how many folds took each setting, where they were tuned.
        other: The arms on the set that they were trained on, if that is another.
    """

    experiment: str | None = if_known()
    context: Context = inline()
    label: str
    images: int
    seeds: int
    arms: list[Arm]
    chosen: dict[str, dict[str, int]] | None = if_known()
    other: "Comparison | None" = if_known()


def compare(arms: dict[str, list[Scores]], faces: Faces, like: Result) -> Comparison:
    """Each arm has one set of scores per seed. `like` gives the task, the label and the context."""
    scorer, group = SCORERS[like.task], groups(faces)
    values = {
        name: [_by_row(scorer.per_row(scores), scores["rows"], len(faces)) for scores in seeds]
        for name, seeds in arms.items()
    }
    first = next(iter(values.values()))
    rows: list[Arm] = []
    for name, seeds in values.items():
        measures = {}
        for measure in seeds[0]:
            own, others = (_mean([seed[measure] for seed in arm]) for arm in (seeds, first))
            if interval := mean_with_interval(own, group):
                by_seed = [np.nanmean(seed[measure]) for seed in seeds]
                measures[measure] = Measure(
                    interval=interval,
                    std_over_seeds=float(np.std(by_seed, ddof=1)) if len(seeds) > 1 else None,
                    less_first=mean_with_interval(own - others, group) if rows else None,
                )
        summaries = [scorer.summarise(scores, like.label) for scores in arms[name]]
        shown = [key for key in _ALSO_SHOWN if all(one.get(key) is not None for one in summaries)]
        means = {key: float(np.mean([one[key] for one in summaries])) for key in shown}
        rows.append(Arm(name=name, measures=measures, means=means))
    scored = np.unique(np.concatenate([scores["rows"] for scores in next(iter(arms.values()))]))
    context = dataclasses.replace(like.context, fold=None, objective=None)  # each arm has its own
    return Comparison(
        context=context, label=like.label.name, images=len(scored), seeds=len(first), arms=rows
    )


def _by_row(measures: Scores, rows: np.ndarray, count: int) -> Scores:
    """By row of the data set, with NaN where one was not scored."""
    times = np.bincount(rows, minlength=count)  # some protocols' folds overlap
    with np.errstate(invalid="ignore"):
        return {name: np.bincount(rows, values, count) / times for name, values in measures.items()}


def _mean(seeds: list[np.ndarray]) -> np.ndarray:
    """Under a random protocol, each seed scores other images."""
    with np.errstate(invalid="ignore"):
        return np.nansum(seeds, 0) / np.isfinite(seeds).sum(0)
