"""An ordered model's errors and intervals."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from age_datasets.metrics.estimates import Errors
from ordcon_jax.evaluation.ordered_scores import ESTIMATE, errors_of
from ordcon_jax.formatting import number, percent, quantity, rows_of
from ordcon_jax.inference.intervals import COVERAGE
from ordcon_jax.labels import AGE, Label
from ordcon_jax.report.charts import drawing, face_uri
from ordcon_jax.report.panels import Panel, Section, Strip
from ordcon_jax.report.subjects import Subject

_AGE_BANDS = (0, 5, 10, 15, 20, 30, 40, 50, 60, 70)
_MOST_BANDS = 10
_MOST_GROUPS = 30
_WORST_SHOWN = 8


class _Group(NamedTuple):
    errors: Errors
    bias: float


_Groups = dict[str, _Group]


def estimate_sections(subjects: list[Subject], show_faces: bool) -> Iterator[Section]:
    ordered = [subject for subject in subjects if subject.task == "ordered"]
    for label in dict.fromkeys(subject.label for subject in ordered):
        yield from _sections([one for one in ordered if one.label == label], label, show_faces)


def _sections(subjects: list[Subject], label: Label, show_faces: bool) -> Iterator[Section]:
    name, unit = label.name, label.unit or f"the unit of {label.name}"
    title = name[:1].upper() + name[1:]
    yield Section(f"{title} estimation", f"Errors are in {unit}.", [_summary(subjects, label)])
    yield Section(
        f"Predicted against true {name}",
        "One point per example; on the line the estimate is exact.",
        [_scatter(subject) for subject in subjects],
    )
    starts = _bands(label, np.concatenate([subject.scores["truth"] for subject in subjects]))
    bands = {subject.name: _by_band(subject, starts) for subject in subjects}

    def across_bands(heading: str, measure: str, axis: str) -> Panel:
        present = [band for band in starts if any(band in groups for groups in bands.values())]
        with drawing(xlabel=f"True {name}", ylabel=axis, ylim=(0, None)) as chart:
            for run, groups in bands.items():
                values = [
                    groups[band].errors[measure] if band in groups else None for band in present
                ]
                chart.line(present, values, run, marker="o")
            chart.axes.tick_params("x", labelrotation=30 * (max(map(len, present)) > 5))
            if measure == "coverage":
                chart.axes.axhline(COVERAGE, color="grey", linestyle="--", linewidth=1)
                chart.in_percent()
        return Panel(heading, chart.uri)

    axis = label.unit.capitalize() or title
    yield Section(
        f"Error by {name} band",
        f"Bands are of true {name}. A positive bias means that the estimates are too high.",
        [
            across_bands("Mean absolute error", "mae", axis),
            *(_table(one, title, bands[one.name]) for one in subjects),
        ],
    )
    yield Section(
        "Error by gender and ethnicity",
        f"As the data labels them. Groups differ in {name}, which alone changes the error.",
        [panel for subject in subjects for panel in _by_label(subject)],
    )
    yield Section(
        "The 90% interval",
        "It is meant to cover 90% of all examples together, not of each band.",
        [
            across_bands("Coverage", "coverage", f"True {name} inside"),
            across_bands("Width", "interval_width", axis),
        ],
    )
    if show_faces:
        yield Section(
            "Largest errors",
            f"Under each face: the true {name}, then the estimate.",
            [panel for subject in subjects for panel in _worst(subject)],
        )


def _score_title(label: Label) -> list[str]:
    return [f"CS@{label.tolerance:g}"] if label.tolerance else []


def _summary(subjects: list[Subject], label: Label) -> Panel:
    count, within = rows_of(subjects[0].result).capitalize(), _score_title(label)
    rows = [("", count, "MAE", "Training median", *within, "Div", "Coverage", "Width")]
    for subject in subjects:
        result = subject.result
        rows.append(
            (
                subject.name,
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


def _scatter(subject: Subject) -> Panel:
    truth, value, name = subject.scores["truth"], subject.scores[ESTIMATE], subject.label.name
    low, high = min(truth.min(), value.min()), max(truth.max(), value.max())
    margin = 0.03 * (high - low) or 1
    span = (low - margin, high + margin)
    with drawing(
        4.2, xlabel=f"True {name}", ylabel=f"Predicted {name}", xlim=span, ylim=span
    ) as chart:
        chart.line(span, span, color="grey", linewidth=1)
        opacity = float(np.clip(12 / np.sqrt(len(value)), 0.05, 0.7))
        chart.axes.scatter(truth, value, s=14, alpha=opacity, linewidths=0, rasterized=True)
    return Panel(subject.name, chart.uri)


def _figures(subject: Subject, members: np.ndarray) -> _Group:
    scores = {name: values[members] for name, values in subject.scores.items() if name != "div"}
    return _Group(
        errors_of(scores, subject.label), float(np.mean(scores[ESTIMATE] - scores["truth"]))
    )


def _bands(label: Label, truth: np.ndarray) -> dict[str, float]:
    """Each band's name and where it starts."""
    if label == AGE:
        names = [f"{low}-{high - 1}" for low, high in itertools.pairwise(_AGE_BANDS)] + ["70+"]
        return dict(zip(names, _AGE_BANDS, strict=True))
    if len(distinct := np.unique(truth)) <= _MOST_BANDS:
        return {f"{value:.10g}": value for value in distinct.tolist()}
    starts = np.unique(np.quantile(truth, np.arange(_MOST_BANDS) / _MOST_BANDS, method="lower"))
    finest = float(np.diff([*starts, np.inf]).min()) * 10
    return {f"{quantity(start, finest)}+": start for start in starts.tolist()}


def _by_band(subject: Subject, starts: dict[str, float]) -> _Groups:
    band = np.digitize(subject.scores["truth"], list(starts.values())) - 1
    return {list(starts)[place]: _figures(subject, band == place) for place in np.unique(band)}


def _by_label(subject: Subject) -> Iterator[Panel]:
    if subject.faces is None:
        return
    for kind, column in (
        ("Gender", subject.faces.genders),
        ("Ethnicity", subject.faces.ethnicities),
    ):
        labels = column[subject.scores["rows"]]
        names, counts = np.unique(labels[labels != ""], return_counts=True)
        if not len(names):
            continue
        largest = names[np.argsort(-counts, kind="stable")[:_MOST_GROUPS]]
        members = {str(name): labels == name for name in largest}
        members["(smaller groups)"] = ~np.isin(labels, [*largest, ""])
        members["(no label)"] = labels == ""
        groups = {name: _figures(subject, rows) for name, rows in members.items() if rows.any()}
        yield _table(subject, kind, groups)


def _table(subject: Subject, kind: str, groups: _Groups) -> Panel:
    within = _score_title(subject.label)
    rows = [
        (
            name,
            f"{errors.images:,}",
            quantity(errors.mae),
            "+" * (bias >= 0) + quantity(bias, errors.mae),
            *[percent(errors.cs5)] * len(within),
            percent(errors.coverage),
        )
        for name, (errors, bias) in groups.items()
    ]
    titles = kind, rows_of(subject.result).capitalize(), "MAE", "Bias", *within, "Coverage"
    return Panel(subject.name, table=[titles, *rows])


def _worst(subject: Subject) -> Iterator[Panel]:
    faces, scores = subject.faces, subject.scores
    if faces is None or faces.embeddings is not None:
        return
    worst = np.argsort(-np.abs(scores[ESTIMATE] - scores["truth"]))[:_WORST_SHOWN]
    shown = [
        (face_uri(faces.images[row]), f"{truth:g}, {quantity(value, 10 * subject.result['mae'])}")
        for row, truth, value in zip(
            *(scores[c][worst] for c in ("rows", "truth", ESTIMATE)), strict=True
        )
    ]
    yield Panel(subject.name, strips=[Strip("", shown)])
