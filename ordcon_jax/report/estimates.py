"""An ordered model's errors and intervals."""

from collections.abc import Iterator

import numpy as np

from age_datasets.metrics.bootstrap import Interval
from age_datasets.results import as_json
from ordcon_jax.experiments.breakdown import Part, band_starts, by_attribute, by_band
from ordcon_jax.experiments.finished import Finished
from ordcon_jax.formatting import (
    Style,
    as_precise_as,
    number,
    percent,
    quantity,
    rows_of,
    with_interval,
)
from ordcon_jax.inference.intervals import COVERAGE
from ordcon_jax.labels import Label
from ordcon_jax.report.charts import drawing, face_uri
from ordcon_jax.report.panels import Panel, Section, Strip
from ordcon_jax.report.subjects import Subject
from ordcon_jax.training.predictions import ESTIMATE

_WORST_SHOWN = 8

_Runs = dict[str, Finished]


def estimate_sections(subjects: list[Subject], show_faces: bool) -> Iterator[Section]:
    runs = {one.name: one.finished for one in subjects if one.finished and one.task == "ordered"}
    for label in dict.fromkeys(run.result.label for run in runs.values()):
        own = {name: run for name, run in runs.items() if run.result.label == label}
        yield from _sections(own, label, show_faces)


def _sections(runs: _Runs, label: Label, show_faces: bool) -> Iterator[Section]:
    name, unit = label.name, label.unit or f"the unit of {label.name}"
    title = name[:1].upper() + name[1:]
    starts = band_starts(label, np.concatenate([run.scores["truth"] for run in runs.values()]))
    bands = {own: by_band(run, starts) for own, run in runs.items()}

    def across_bands(heading: str, measure: str, axis: str) -> Panel:
        present = [band for band in starts if any(band in parts for parts in bands.values())]
        with drawing(xlabel=f"True {name}", ylabel=axis, ylim=(0, None)) as chart:
            for run, parts in bands.items():
                values = [parts[band][measure] if band in parts else None for band in present]
                chart.line(present, values, run * (len(runs) > 1), marker="o")
            chart.axes.tick_params("x", labelrotation=30 * (max(map(len, present)) > 5))
            if measure == "coverage":
                chart.axes.axhline(COVERAGE, color="grey", linestyle="--", linewidth=1)
                chart.in_percent()
        return Panel(heading, chart.uri)

    axis = label.unit.capitalize() or title
    yield Section(
        f"{title} estimation",
        f"Errors are in {unit}. Each point is one example, and on the line its estimate is exact.",
        [
            _summary(runs, label),
            *(_scatter(own, run) for own, run in runs.items()),
            across_bands("Mean absolute error", "mae", axis),
        ],
    )
    yield Section(
        "The 90% interval",
        f"It is meant to cover 90% at low, middling and high {name} alike. The bands here may be "
        "narrower than those that it was calibrated on.",
        [
            across_bands("Coverage", "coverage", f"True {name} inside"),
            across_bands("Width", "interval_width", axis),
            *(_table(own, run, title, bands[own]) for own, run in runs.items()),
        ],
    )
    yield Section(
        "Error by gender and ethnicity",
        f"As the data labels them. Groups differ in {name}, which alone changes the error.",
        [
            _table(own, run, kind.capitalize(), parts)
            for own, run in runs.items()
            for kind, parts in by_attribute(run).items()
        ],
    )
    if show_faces:
        yield Section(
            "Largest errors",
            f"Under each face: the true {name}, then the estimate.",
            [panel for own, run in runs.items() for panel in _worst(own, run)],
        )


def _score_title(label: Label) -> list[str]:
    return [f"CS@{label.tolerance:g}"] if label.tolerance else []


def _summary(runs: _Runs, label: Label) -> Panel:
    count, within = rows_of(next(iter(runs.values())).result).capitalize(), _score_title(label)
    rows = [("", count, "MAE", "Training median", *within, "Div", "Coverage", "Width")]
    for name, run in runs.items():
        result = run.result
        rows.append(
            (
                name,
                f"{result['images']:,}",
                quantity(result["mae"]),
                quantity(result["baseline_mae"]),
                *[percent(result["cs5"])] * len(within),
                number(result["div"]),
                percent(result["coverage"]),
                quantity(result["interval_width"]),
            )
        )
    return Panel("", table=rows, wide=True)


def _scatter(title: str, run: Finished) -> Panel:
    truth, value, name = run.scores["truth"], run.scores[ESTIMATE], run.result.label.name
    low, high = min(truth.min(), value.min()), max(truth.max(), value.max())
    margin = 0.03 * (high - low) or 1
    span = (low - margin, high + margin)
    with drawing(xlabel=f"True {name}", ylabel=f"Predicted {name}", xlim=span, ylim=span) as chart:
        chart.line(span, span, color="grey", linewidth=1)
        opacity = float(np.clip(12 / np.sqrt(len(value)), 0.05, 0.7))
        chart.axes.scatter(truth, value, s=14, alpha=opacity, linewidths=0, rasterized=True)
    return Panel(f"{title}: predicted against true", chart.uri)


def _table(title: str, run: Finished, kind: str, parts: dict[str, Part]) -> Panel:
    within, fine = _score_title(run.result.label), as_precise_as(quantity, run.result["mae"])

    def bracketed(value: float, interval: Interval | None, style: Style) -> str:
        return with_interval(as_json(interval), style) if interval else style(value)

    rows = [
        (
            name,
            f"{part.errors.images:,}",
            bracketed(part.errors.mae, part.mae_interval, fine),
            "+" * (part.bias >= 0) + fine(part.bias),
            *[percent(part.errors.cs5)] * len(within),
            bracketed(part.errors.coverage, part.coverage_interval, percent),
        )
        for name, part in parts.items()
    ]
    titles = kind, rows_of(run.result).capitalize(), "MAE", "Bias", *within, "Coverage"
    return Panel(title, table=[titles, *rows])


def _worst(title: str, run: Finished) -> Iterator[Panel]:
    faces, scores = run.faces, run.scores
    if faces is None or faces.embeddings is not None:
        return
    worst = np.argsort(-np.abs(scores[ESTIMATE] - scores["truth"]))[:_WORST_SHOWN]
    shown = [
        (face_uri(faces.images[row]), f"{truth:g}, {quantity(value, 10 * run.result['mae'])}")
        for row, truth, value in zip(
            *(scores[c][worst] for c in ("rows", "truth", ESTIMATE)), strict=True
        )
    ]
    yield Panel(title, strips=[Strip("", shown)])
