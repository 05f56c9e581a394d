"""An age model's errors and intervals."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ordcon_jax.evaluation.ordered_scores import summarise_ages
from ordcon_jax.formatting import number, percent
from ordcon_jax.inference.intervals import COVERAGE
from ordcon_jax.report.charts import drawing, face_uri
from ordcon_jax.report.panels import Panel, Section, Strip
from ordcon_jax.report.subjects import Subject

_BAND_STARTS = (0, 5, 10, 15, 20, 30, 40, 50, 60, 70)
_BANDS = [f"{low}-{high - 1}" for low, high in itertools.pairwise(_BAND_STARTS)] + ["70+"]
_MOST_GROUPS = 30
_WORST_SHOWN = 8

_Groups = dict[str, dict[str, Any]]


def age_sections(subjects: list[Subject], show_faces: bool) -> Iterator[Section]:
    if not subjects:
        return
    yield Section("Age estimation", "Errors are in years.", [_summary(subjects)])
    yield Section(
        "Predicted against true age",
        "One point per image; on the line the estimate is exact.",
        [_scatter(subject) for subject in subjects],
    )
    bands = {subject.name: _by_band(subject) for subject in subjects}
    yield Section(
        "Error by age band",
        "Bands are of true age. A positive bias means that faces are taken for older.",
        [
            _across_bands("Mean absolute error", bands, "mae", "Years"),
            *(_table(name, "Age", groups) for name, groups in bands.items()),
        ],
    )
    yield Section(
        "Error by gender and ethnicity",
        "As the data labels them. Groups differ in their ages, which alone changes the error.",
        [panel for subject in subjects for panel in _by_label(subject)],
    )
    yield Section(
        "The 90% interval",
        "It is meant to cover 90% of all faces together, not of each band.",
        [
            _across_bands("Coverage", bands, "coverage", "True age inside"),
            _across_bands("Width", bands, "interval_width", "Years"),
        ],
    )
    if show_faces:
        yield Section(
            "Largest errors",
            "Under each face: the true age, then the estimate.",
            [panel for subject in subjects for panel in _worst(subject)],
        )


def _summary(subjects: list[Subject]) -> Panel:
    rows = [("", "Images", "MAE", "Training median", "CS@5", "Div", "Coverage", "Width")]
    for subject in subjects:
        result = subject.result
        rows.append(
            (
                subject.name,
                f"{result['images']:,}",
                number(result["mae"]),
                number(result["baseline_mae"]),
                percent(result["cs5"]),
                number(result["div"]),
                percent(result["coverage"]),
                number(result["interval_width"]),
            )
        )
    return Panel("", table=rows, wide=True)


def _scatter(subject: Subject) -> Panel:
    truth, age = subject.scores["truth"], subject.scores["age"]
    span = (min(truth.min(), age.min()) - 2, max(truth.max(), age.max()) + 2)
    with drawing(4.2, xlabel="True age", ylabel="Predicted age", xlim=span, ylim=span) as chart:
        chart.line(span, span, color="grey", linewidth=1)
        opacity = float(np.clip(12 / np.sqrt(len(age)), 0.05, 0.7))
        chart.axes.scatter(truth, age, s=14, alpha=opacity, linewidths=0, rasterized=True)
    return Panel(subject.name, chart.uri)


def _figures(subject: Subject, members: np.ndarray) -> dict[str, Any]:
    scores = {name: values[members] for name, values in subject.scores.items() if name != "div"}
    bias = float(np.mean(scores["age"] - scores["truth"]))
    return summarise_ages(scores | {"div": np.zeros(0)}) | {"bias": bias}


def _by_band(subject: Subject) -> _Groups:
    band = np.digitize(subject.scores["truth"], _BAND_STARTS) - 1
    return {_BANDS[place]: _figures(subject, band == place) for place in np.unique(band)}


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
        yield _table(subject.name, kind, groups)


def _table(title: str, kind: str, groups: _Groups) -> Panel:
    rows = [
        (
            name,
            f"{group['images']:,}",
            number(group["mae"]),
            f"{group['bias']:+.2f}",
            percent(group["cs5"]),
            percent(group["coverage"]),
        )
        for name, group in groups.items()
    ]
    return Panel(title, table=[(kind, "Images", "MAE", "Bias", "CS@5", "Coverage"), *rows])


def _across_bands(title: str, bands: dict[str, _Groups], measure: str, unit: str) -> Panel:
    present = [band for band in _BANDS if any(band in groups for groups in bands.values())]
    with drawing(xlabel="True age", ylabel=unit, ylim=(0, None)) as chart:
        for name, groups in bands.items():
            values = [groups[band][measure] if band in groups else None for band in present]
            chart.line(present, values, name, marker="o")
        if measure == "coverage":
            chart.axes.axhline(COVERAGE, color="grey", linestyle="--", linewidth=1)
            chart.in_percent()
    return Panel(title, chart.uri)


def _worst(subject: Subject) -> Iterator[Panel]:
    faces, scores = subject.faces, subject.scores
    if faces is None or faces.embeddings is not None:
        return
    worst = np.argsort(-np.abs(scores["age"] - scores["truth"]))[:_WORST_SHOWN]
    shown = [
        (face_uri(faces.images[row]), f"{truth:g}, {age:.0f}")
        for row, truth, age in zip(
            *(scores[c][worst] for c in ("rows", "truth", "age")), strict=True
        )
    ]
    yield Panel(subject.name, strips=[Strip("", shown)])
