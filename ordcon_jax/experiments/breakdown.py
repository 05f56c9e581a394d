"""One run's figures with their intervals: beside its baselines, and within parts of its rows."""

import dataclasses
import itertools

import numpy as np

from age_datasets.metrics.bootstrap import Interval, mean_with_interval
from age_datasets.metrics.estimates import Errors
from age_datasets.metrics.recognition import chances
from age_datasets.results import Record, inline
from ordcon_jax.evaluation.identity_scores import BASELINES
from ordcon_jax.experiments.finished import Finished
from ordcon_jax.formatting import quantity
from ordcon_jax.inference.intervals import COVERAGE
from ordcon_jax.labels import AGE, Label
from ordcon_jax.training.predictions import ESTIMATE, errors_of

_AGE_BANDS = (0, 5, 10, 15, 20, 30, 40, 50, 60, 70)
_MOST_BANDS = 10
_MOST_GROUPS = 30


@dataclasses.dataclass(frozen=True)
class Baseline:
    """`lead` is the model's figure less this one, paired."""

    mean: float
    lead: Interval | None


@dataclasses.dataclass(frozen=True)
class Headline(Record):
    """An interval is None without the data's people, or with only one."""

    mean: float
    interval: Interval | None
    baselines: dict[str, Baseline]


@dataclasses.dataclass(frozen=True)
class Part(Record):
    """Some rows' errors. `falls_short` if their coverage is below its promise beyond chance."""

    errors: Errors = inline()
    bias: float = 0.0
    mae_interval: Interval | None = None
    coverage_interval: Interval | None = None
    falls_short: bool = False


def headlines(run: Finished) -> dict[str, Headline]:
    """By measure: "mae", or else "rank1" and "rank1_gap10" where a probe has such a match."""
    scores, people = run.scores, run.people

    def headline(own: np.ndarray, others: dict[str, np.ndarray]) -> Headline:
        baselines = {
            name: Baseline(float(np.nanmean(values)), _interval(own - values, people))
            for name, values in others.items()
        }
        return Headline(float(np.nanmean(own)), _interval(own, people), baselines)

    if run.result.task == "ordered":
        own, median = (np.abs(scores[name] - scores["truth"]) for name in (ESTIMATE, "baseline"))
        return {"mae": headline(own, {"training median": median})}
    known = [name for name in BASELINES if f"{name}.gap0" in scores]
    return {
        measure: headline(own, {name: chances(scores[f"{name}.{gap}"]) for name in known})
        for measure, gap in (("rank1", "gap0"), ("rank1_gap10", "gap10"))
        if np.isfinite(own := chances(scores[f"model.{gap}"])).any()
    }


def parts(run: Finished, members: dict[str, np.ndarray]) -> dict[str, Part]:
    """For each mask of the scored rows that is not empty."""
    people = run.people

    def part(rows: np.ndarray) -> Part:
        own = {
            name: run.scores[name][rows] for name in ("truth", ESTIMATE, "low", "high", "baseline")
        }
        errors, whose = own[ESTIMATE] - own["truth"], None if people is None else people[rows]
        inside = 1.0 * ((own["low"] <= own["truth"]) & (own["truth"] <= own["high"]))
        coverage = _interval(inside, whose)
        judged = coverage or mean_with_interval(inside, np.arange(len(inside)))
        return Part(
            errors_of(own, run.result.label),
            float(errors.mean()),
            _interval(np.abs(errors), whose),
            coverage,
            bool(judged and judged.high < COVERAGE),
        )

    return {name: part(rows) for name, rows in members.items() if rows.any()}


def band_starts(label: Label, truth: np.ndarray) -> dict[str, float]:
    """Each band's name and where it starts."""
    if label == AGE:
        names = [f"{low}-{high - 1}" for low, high in itertools.pairwise(_AGE_BANDS)] + ["70+"]
        return dict(zip(names, _AGE_BANDS, strict=True))
    if len(distinct := np.unique(truth)) <= _MOST_BANDS:
        return {f"{value:.10g}": value for value in distinct.tolist()}
    starts = np.unique(np.quantile(truth, np.arange(_MOST_BANDS) / _MOST_BANDS, method="lower"))
    finest = float(np.diff([*starts, np.inf]).min()) * 10
    return {f"{quantity(start, finest)}+": start for start in starts.tolist()}


def by_band(run: Finished, starts: dict[str, float]) -> dict[str, Part]:
    band = np.digitize(run.scores["truth"], list(starts.values())) - 1
    return parts(run, {name: band == place for place, name in enumerate(starts)})


def by_attribute(run: Finished) -> dict[str, dict[str, Part]]:
    """By "gender" and by "ethnicity", where the data gives them."""
    found: dict[str, dict[str, Part]] = {}
    if run.faces is None:
        return found
    for kind, column in (("gender", run.faces.genders), ("ethnicity", run.faces.ethnicities)):
        labels = column[run.scores["rows"]]
        names, counts = np.unique(labels[labels != ""], return_counts=True)
        largest = names[np.argsort(-counts, kind="stable")[:_MOST_GROUPS]]
        members = {str(name): labels == name for name in largest}
        rest = {"(smaller groups)": ~np.isin(labels, [*largest, ""]), "(no label)": labels == ""}
        found |= {kind: parts(run, members | rest)} if members else {}
    return found


def _interval(values: np.ndarray, people: np.ndarray | None) -> Interval | None:
    return None if people is None else mean_with_interval(values, people)
