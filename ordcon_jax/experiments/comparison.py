"""From several models' scores to a table of paired differences."""

import dataclasses
import functools
import os
from collections.abc import Sequence

import numpy as np

from age_datasets import InputError
from age_datasets.metrics.bootstrap import Interval, mean_with_interval
from age_datasets.protocols.split import join_notes
from age_datasets.results import Json, Record, if_known, inline
from ordcon_jax.evaluation.results import Result
from ordcon_jax.evaluation.scorer import Scores
from ordcon_jax.evaluation.scoring import SCORERS, Context
from ordcon_jax.experiments.finished import (
    Finished,
    common_numbering,
    differing,
    is_scored,
    settings_of,
)
from ordcon_jax.formatting import short_names
from ordcon_jax.training.engine.run import Run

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
    """`settings` are those in which the arms differ."""

    name: str
    measures: dict[str, Measure] = inline()
    means: dict[str, float] = inline()
    settings: Json = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison(Record):
    """The result of an experiment, or of comparing runs.

    Attributes:
        chosen: By arm, how many folds took each setting, where they were tuned.
        other: The arms on the set that they were trained on, if that is another.
        settings: Those that the arms share. Tuned ones are as in the first fold.
    """

    experiment: str | None = if_known()
    context: Context = inline()
    label: str
    unit: str
    images: int
    seeds: int
    arms: list[Arm]
    chosen: dict[str, dict[str, int]] | None = if_known()
    other: "Comparison | None" = if_known()
    settings: Json | None = if_known()

    def with_settings(self, runs: Sequence[Run]) -> "Comparison":
        """From one run of each arm."""
        each = [settings_of(run) for run in runs]
        varied = differing(each)
        arms = [
            dataclasses.replace(arm, settings={name: own[name] for name in varied})
            for arm, own in zip(self.arms, each, strict=True)
        ]
        shared = {name: value for name, value in each[0].items() if name not in varied}
        return dataclasses.replace(self, arms=arms, settings=shared)


def compare(
    arms: dict[str, list[Scores]],
    people: np.ndarray,
    like: Result,
    withheld: Sequence[float] = (),
) -> Comparison:
    """Only the rows that every arm has scored count.

    Args:
        arms: One set of scores for each seed.
        people: For each row of the data, a number that rows which are not independent share.
        like: Gives the task, the label and the context.
        withheld: A range of labels, whose rows are also measured apart.
    """
    scorer = SCORERS[like.task]
    scored = [np.unique(np.concatenate([one["rows"] for one in own])) for own in arms.values()]
    shared = functools.reduce(np.intersect1d, scored)
    is_whole = all(len(rows) == len(shared) for rows in scored)

    def by_row(scores: Scores) -> Scores:
        """NaN where a row was not scored."""
        measures, rows = scorer.per_row(scores), scores["rows"]
        if withheld and "mae" in measures:
            inside = (withheld[0] <= scores["truth"]) & (scores["truth"] <= withheld[1])
            measures["mae_withheld"] = np.where(inside, measures["mae"], np.nan)
        times = np.bincount(rows, minlength=len(people))  # some protocols' folds overlap
        with np.errstate(invalid="ignore"):
            return {
                n: (np.bincount(rows, v, len(people)) / times)[shared] for n, v in measures.items()
            }

    values = {name: [by_row(scores) for scores in seeds] for name, seeds in arms.items()}
    first = next(iter(values.values()))
    table: list[Arm] = []
    for name, seeds in values.items():
        measures = {}
        for measure in seeds[0]:
            own, others = (_mean([seed[measure] for seed in arm]) for arm in (seeds, first))
            if interval := mean_with_interval(own, people[shared]):
                by_seed = [np.nanmean(seed[measure]) for seed in seeds]
                measures[measure] = Measure(
                    interval=interval,
                    std_over_seeds=float(np.std(by_seed, ddof=1)) if len(seeds) > 1 else None,
                    less_first=mean_with_interval(own - others, people[shared]) if table else None,
                )
        summaries = [scorer.summarise(scores, like.label) for scores in arms[name]]
        shown = [key for key in _ALSO_SHOWN if all(one.get(key) is not None for one in summaries)]
        means = {key: float(np.mean([one[key] for one in summaries])) for key in shown}
        table.append(Arm(name=name, measures=measures, means=means if is_whole else {}))
    note = "" if is_whole else rows_differ([len(rows) for rows in scored], len(shared), like.task)
    return Comparison(
        context=dataclasses.replace(
            like.context, fold=None, objective=None, note=join_notes(like.context.note, note)
        ),
        label=like.label.name,
        unit=like.label.unit,
        images=len(shared),
        seeds=len(first),
        arms=table,
    )


def rows_differ(counts: Sequence[int], shared: int, task: str) -> str:
    each = " and ".join(f"{count:,}" for count in counts)
    galleries = ", and so do the galleries that they were ranked in" * (task == "identity")
    return f"the scored rows differ{galleries}: of {each}, {shared:,} are shared"


def _mean(seeds: list[np.ndarray]) -> np.ndarray:
    """Under a random protocol, each seed scores other images."""
    with np.errstate(invalid="ignore"):
        return np.nansum(seeds, 0) / np.isfinite(seeds).sum(0)


def compare_runs(paths: Sequence[str | os.PathLike[str]], source: str | None = None) -> Comparison:
    """Finished runs of `train`, `crossval` or `fit`, each set against the first.

    Args:
        source: Their data, if it has moved.

    Returns:
        Their figures on the rows that all of them scored, with paired intervals.
    """
    folders = list(dict.fromkeys(Run(path).folder for path in paths))
    if len(folders) < 2:
        raise InputError("a comparison takes two different runs or more: give their folders")
    runs = [_comparable(Run(folder), source) for folder in folders]
    return compare_finished(dict(zip(short_names(folders), runs, strict=True)))


def compare_finished(by_name: dict[str, Finished]) -> Comparison:
    runs = list(by_name.values())
    if runs[0].people is None:
        raise InputError(
            f"the data of {runs[0].run.folder} has moved or changed, and the intervals need its "
            "people: give it with `data`"
        )
    if len({(one.result.task, one.result.label.name) for one in runs}) > 1:
        raise InputError("these runs learn different things: give runs of one task and label")
    numbers = common_numbering(runs)
    people = np.zeros(1 + max(own.max() for own in numbers), int)
    people[numbers[0]] = runs[0].people
    if len(np.unique(people[functools.reduce(np.intersect1d, numbers)])) < 2:
        raise InputError(
            "these runs were scored on different rows, or share those of one person: train them "
            "with the same `data`, `protocol`, `fold` and `seed`"
        )
    arms = {
        name: [one.scores | {"rows": rows}]
        for name, one, rows in zip(by_name, runs, numbers, strict=True)
    }
    context = Context.worst([one.result.context for one in runs])
    like = dataclasses.replace(runs[0].result, context=context)
    return compare(arms, people, like).with_settings([one.run for one in runs])


def _comparable(run: Run, source: str | None) -> Finished:
    if not is_scored(run):
        raise InputError(
            f"{run.folder} has no scores: give a finished run of train, crossval or fit"
        )
    return Finished.read(run, source)
