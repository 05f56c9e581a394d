"""Loss and validation curves."""

from collections.abc import Iterator

from age_datasets.results import Json
from ordcon_jax.report.charts import drawing
from ordcon_jax.report.panels import Panel, Section
from ordcon_jax.report.subjects import Subject
from ordcon_jax.training.engine.pace import MEASURES
from ordcon_jax.training.engine.steps import RATE

_Log = list[Json]
_NO_CURVES = ("step", "stage", RATE, *MEASURES)


def training_sections(subjects: list[Subject]) -> Iterator[Section]:
    logs = {subject.name: subject.logs() for subject in subjects}
    yield Section(
        "Training",
        "One line per fold. Each stage has its own loss, and the order loss can be negative. The "
        "validation scores chose the model.",
        [
            panel
            for name in logs
            for validation in (False, True)
            for panel in _curves(name, logs[name], validation)
        ],
    )


def _curves(name: str, logs: list[_Log], validation: bool) -> Iterator[Panel]:
    curves: dict[str, dict[int, list[tuple[int, float]]]] = {}
    for fold, log in enumerate(logs):
        for line in log:
            for key, value in line.items():
                if key not in _NO_CURVES and key.startswith("validation_") == validation:
                    label = (
                        key.removeprefix("validation_") if validation else f"{line['stage']} {key}"
                    )
                    points = curves.setdefault(label.replace("_", " "), {}).setdefault(fold, [])
                    points.append((line["step"], value))
    if not curves:
        return
    with drawing(xlabel="Step") as chart:
        for colour, (label, folds) in enumerate(curves.items()):
            for place, points in enumerate(folds.values()):
                steps, values = zip(*points, strict=True)
                style = {"marker": "o" if len(points) < 12 else "", "alpha": len(logs) ** -0.35}
                chart.line(steps, values, "" if place else label, color=f"C{colour}", **style)
    yield Panel(f"{name}: {'validation' if validation else 'loss'}", chart.uri)
