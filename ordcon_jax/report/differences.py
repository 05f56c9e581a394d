"""Experiments, and how the runs on one page differ."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from age_datasets import InputError
from ordcon_jax.experiments.comparison import compare_finished, rows_differ
from ordcon_jax.experiments.finished import common_numbering, differing, settings_of
from ordcon_jax.formatting import (
    WITH_INTERVALS,
    comparison_tables,
    heading,
    percent,
    printable,
    setting_text,
)
from ordcon_jax.report.charts import drawing
from ordcon_jax.report.panels import Panel, Section
from ordcon_jax.report.subjects import Subject

_PAIRED = "Brackets and bars are 95% intervals over people, and differences are paired."


def difference_sections(subjects: list[Subject]) -> Iterator[Section]:
    for subject in subjects:
        if subject.task == "experiment":
            for part in filter(None, (subject.result, subject.result.get("other"))):
                title = subject.name + ", on its training set" * (part is not subject.result)
                yield Section(title, f"{heading(part)}. {_PAIRED}", _panels(part))
    scored = [one for one in subjects if one.finished]
    for task, label in dict.fromkeys((one.task, one.label.name) for one in scored):
        alike = {s.name: s.finished for s in scored if (s.task, s.label.name) == (task, label)}
        if len(alike) > 1:
            kind = label if task == "ordered" else task
            yield _among_runs(f"How the runs for {kind} differ", alike, task)


def _among_runs(title: str, runs: dict[str, Any], task: str) -> Section:
    rows = [np.unique(numbers) for numbers in common_numbering(list(runs.values()))]
    shared = len(functools.reduce(np.intersect1d, rows))
    text, warning = "They were scored on the same rows.", ""
    if any(len(own) != shared for own in rows):
        text = ""
        warning = f"Take care: {rows_differ([len(own) for own in rows], shared, task)}."
    settings = [settings_of(one.run) for one in runs.values()]
    table = [(name, *(setting_text(own[name]) for own in settings)) for name in differing(settings)]
    panels = [Panel("Settings", table=[("", *runs), *(table or [("None differs",)])])]
    with contextlib.suppress(InputError):  # they share no people, or their data has moved
        panels[:0] = _panels(compare_finished(runs), only=tuple(WITH_INTERVALS))
        text = f"{text} The figures here are of the shared rows. {_PAIRED}"
    return Section(title, text, panels, warning)


def _panels(result: Mapping[str, Any], only: tuple[str, ...] = ()) -> list[Panel]:
    panels = []
    for key, table in comparison_tables(result).items():
        if key in (only or (key,)):
            title = {"more": "More figures", "settings": "Settings"}.get(key, "")
            panels.append(Panel(title, table=table))
        if key in WITH_INTERVALS and len(result["arms"]) > 2:
            panels.append(_gaps(result, key))
    return panels


def _gaps(result: Mapping[str, Any], measure: str) -> Panel:
    (first, *others), (title, style) = result["arms"], WITH_INTERVALS[measure]
    gaps = {
        printable(a["name"]): a[measure]["less_first"] for a in others if a[measure]["less_first"]
    }
    unit = "" if style is percent else result.get("unit", "")
    with drawing(1.1 + 0.28 * len(gaps), xlabel=unit.capitalize()) as chart:
        chart.axes.axvline(0, color="grey", linewidth=1)
        for place, gap in enumerate(gaps.values()):
            chart.line([gap["low"], gap["high"]], [place] * 2, color="C0")
            chart.line([gap["mean"]], [place], color="C0", marker="o")
        chart.axes.set_yticks(range(len(gaps)), [name[-30:] for name in gaps])
        chart.axes.set_ylim(len(gaps) - 0.5, -0.6)
        if style is percent:
            chart.axes.xaxis.set_major_formatter(PercentFormatter(1))
    return Panel(f"{title}, less that of {first['name']}", chart.uri)
