"""What a page leads with: each headline figure beside its baseline, and what limits it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from age_datasets.results import as_json
from ordcon_jax.experiments.breakdown import band_starts, by_band, headlines, parts
from ordcon_jax.experiments.finished import Finished
from ordcon_jax.formatting import WITH_INTERVALS, Style, as_precise_as, percent, quantity, rows_of
from ordcon_jax.report.subjects import Subject

_Interval = Mapping[str, float] | None


class Figure(NamedTuple):
    """`lines` stand below the value."""

    title: str
    value: str
    lines: list[str]


class Answer(NamedTuple):
    name: str
    about: str
    figures: list[Figure]
    warnings: list[str]


def answer(subject: Subject) -> Answer:
    figures, warnings = [], subject.caveats
    if subject.finished:
        figures = list(_of_run(subject.finished))
        warnings = [*warnings, *_shortfalls(subject.finished)]
    elif subject.task == "ifp":
        figures = [_of_ifp(subject.result)]
    elif subject.task == "experiment":
        figures = list(_of_experiment(subject.result))
    return Answer(subject.name, subject.about, figures, warnings)


def _span(interval: _Interval, style: Style) -> list[str]:
    return (
        [f"95% interval: {style(interval['low'])} to {style(interval['high'])}"] if interval else []
    )


def _beside(name: str, value: float, lead: _Interval, style: Style) -> str:
    text = f"{name[:1].upper()}{name[1:]}: {style(value)}"
    if not lead:
        return text
    chance = ", which chance could explain" * (lead["low"] <= 0 <= lead["high"])
    return (
        f"{text}. The difference is {style(lead['mean'])} "
        f"({style(lead['low'])} to {style(lead['high'])}){chance}"
    )


def _of_run(run: Finished) -> Iterator[Figure]:
    label = run.result.label
    for measure, figure in as_json(headlines(run)).items():
        title, style = WITH_INTERVALS[measure]
        style = as_precise_as(style, figure["mean"])
        unit = f" {label.unit}".rstrip() * (measure == "mae")
        others = [_beside(n, b["mean"], b["lead"], style) for n, b in figure["baselines"].items()]
        yield Figure(
            f"{title} of {label.name}" if measure == "mae" else title,
            style(figure["mean"]) + unit,
            [*_span(figure["interval"], style), *others],
        )
    if run.result.task == "ordered":
        whole = parts(run, {"": np.ones(len(run.scores["rows"]), bool)})[""]
        width, fine = whole.errors.interval_width, as_precise_as(quantity, whole.errors.mae)
        size = "It has no ends" if width is None else f"Mean width: {fine(width)} {label.unit}"
        lines = [*_span(whole["coverage_interval"], percent), size.rstrip()]
        yield Figure("Inside the 90% interval", percent(whole.errors.coverage), lines)


def _shortfalls(run: Finished) -> Iterator[str]:
    if run.result.task != "ordered":
        return
    label, rows = run.result.label, rows_of(run.result)
    for band, part in by_band(run, band_starts(label, run.scores["truth"])).items():
        if part.falls_short:
            yield (
                f"At {label.name} {band} the 90% interval covers only "
                f"{percent(part.errors.coverage)} of {part.errors.images:,} {rows}."
            )


def _of_ifp(result: Mapping[str, Any]) -> Figure:
    lead = result.get("rank1_less_nearest_neighbour")
    lines = [
        *_span(result.get("rank1_interval"), percent),
        _beside("nearest neighbour", result["nearest_neighbour_rank1"], lead, percent),
        _beside("chance", result["chance_rank1"], None, percent),
    ]
    return Figure("Rank-1", percent(result["rank1"]), lines)


def _of_experiment(result: Mapping[str, Any]) -> Iterator[Figure]:
    first, *others = result["arms"]
    for measure, (title, style) in WITH_INTERVALS.items():
        if not all(measure in arm for arm in result["arms"]):
            continue
        sign, verdicts = 1 if style is percent else -1, {}
        for arm in others:
            gap = arm[measure]["less_first"] or {"low": 0, "high": 0}
            is_clear = gap["low"] * gap["high"] > 0
            better = "Better" if sign * gap["low"] > 0 else "Worse"
            verdicts[arm["name"]] = better if is_clear else "Not told apart from it"
        lines = [
            f"{kind}: {', '.join(name for name, own in verdicts.items() if own == kind)}"
            for kind in sorted(set(verdicts.values()))
        ]
        unit = f" {result.get('unit', '')}".rstrip() * (style is not percent)
        figure = first[measure]
        yield Figure(
            f"{title}: {first['name']}", style(figure["mean"]) + unit, _span(figure, style) + lines
        )
