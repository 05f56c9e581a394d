"""The ordered features: as training goes on, and then of held-out rows with the proxies."""

from collections.abc import Iterator

import numpy as np
from matplotlib.colors import Normalize

from age_datasets import Faces
from age_datasets.protocols.split import groups
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.formatting import printable
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.labels import Scale
from ordcon_jax.report.charts import drawing, face_uri
from ordcon_jax.report.panels import Panel, Section, Strip
from ordcon_jax.report.subjects import Subject
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.glances import Plane, read_glances
from ordcon_jax.training.objectives import OBJECTIVES

_MOST_IMAGES = 600  # each goes through the network
_PATH_COLOURS = ("#d62728", "#ff7f0e")
_MOST_FACES_IN_A_STRIP = 8


def feature_space_sections(subjects: list[Subject], show_faces: bool) -> Iterator[Section]:
    for name in dict.fromkeys(subject.label.name for subject in subjects):
        own = [one for one in subjects if one.finished and one.label.name == name]
        yield Section(
            f"{name[:1].upper()}{name[1:]} feature space",
            f"The first two principal components of the unit-length {name} features, found afresh "
            f"for each picture. Any lines follow the people whose {name} varies most.",
            [panel for one in own for panel in (*_in_training(one), *_held_out(one, show_faces))],
        )


def _title(subject: Subject, what: str) -> str:
    """Each fold has a space of its own, and the first is shown."""
    fold = f", {subject.folds[0].folder.name}" * (len(subject.folds) > 1)
    return f"{subject.name}{fold}: {what}"


def _in_training(subject: Subject) -> Iterator[Panel]:
    """The paper's Figure 4."""
    if not subject.folds or not (seen := read_glances(subject.folds[0])):
        return
    frames, labels = [], seen.labels
    centred = labels.argsort().argsort() - (len(labels) - 1) / 2
    for step, points, shares in zip(seen.steps, seen.points, seen.shares, strict=True):
        with drawing(1.7, 2.5, xticks=[], yticks=[]) as chart:
            # An axis may point either way, so all frames are turned alike.
            x, y = (
                points.T * np.where((points.T * [centred, centred**2]).sum(1) < 0, -1, 1)[:, None]
            )
            chart.axes.scatter(x, y, c=labels, s=16 if len(labels) < 100 else 7, lw=0)
        frames.append((chart.uri, f"Step {step:,}: {shares.sum():.0%} of the variance"))
    span = f"{subject.label.name} {labels.min():g} to yellow at {labels.max():g}"
    key = f"{len(labels)} validation rows, from purple at {span}. The last step gave the model."
    yield Panel(_title(subject, "as training goes on"), frames=Strip(key, frames))


def _held_out(subject: Subject, show_faces: bool) -> Iterator[Panel]:
    faces = subject.finished.faces if subject.finished else None
    if faces is None or not subject.folds or not (run := subject.folds[0]).model.exists():
        return
    rows = read_result(run)[1]["rows"]
    rows = _whole_people_first(rows, faces)[:_MOST_IMAGES]
    if len(rows) < 3:
        return
    model = read_bundle(run.folder)
    features = model.encode(model.read_set(faces), rows)["ordered"]
    if features.shape[1] < 2:
        return
    plane = Plane(features)
    points, labels = plane(features), faces.labels[rows]
    paths = _longest_paths(faces.people[rows], labels)
    shares = [f"{share:.0%} of the variance" for share in plane.shares]
    with drawing(3.6, xlabel=shares[0], ylabel=shares[1], xticks=[], yticks=[]) as chart:
        scale = Normalize(labels.min(), labels.max())
        x, y = points.T
        dots = chart.axes.scatter(x, y, c=labels, norm=scale, s=14, lw=0, rasterized=True)
        chart.axes.figure.colorbar(dots).set_label(printable(model.label.name), parse_math=False)
        if proxies := _proxies(run, model):
            x, y = plane(proxies[0]).T
            marks = chart.axes.scatter(
                x, y, 26, proxies[1], marker="D", norm=scale, ec="black", lw=0.6
            )
            chart.name(marks, "Proxies")
        for (person, places), colour in zip(paths.items(), _PATH_COLOURS, strict=False):
            x, y = points[places].T
            label = f"{person}, from {labels[places[0]]:g} to {labels[places[-1]]:g}"
            chart.line(x, y, label, color=colour, linewidth=1.2, marker="o", fillstyle="none")
    shown = paths if show_faces and faces.embeddings is None else {}
    strips = [_strip(person, faces, rows[places]) for person, places in shown.items()]
    yield Panel(_title(subject, "held-out rows"), chart.uri, strips=strips)


def _whole_people_first(rows: np.ndarray, faces: Faces) -> np.ndarray:
    """Shuffled by person, so that a cut keeps a fair sample and whole paths."""
    names, owners = np.unique(groups(faces)[rows], return_inverse=True)
    return rows[np.argsort(np.random.default_rng(0).permutation(len(names))[owners], kind="stable")]


def _longest_paths(people: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Each chosen person's places, in order of label."""
    ascending = np.argsort(labels, kind="stable")
    paths = {str(name): ascending[people[ascending] == name] for name in np.unique(people) if name}
    spans = {name: np.ptp(labels[places]) for name, places in paths.items()}
    widest = sorted(spans, key=lambda name: -spans[name])[: len(_PATH_COLOURS)]
    return {name: paths[name] for name in widest if spans[name]}


def _proxies(run: Run, model: FlaxModel) -> tuple[np.ndarray, np.ndarray] | None:
    """The learned proxies and their labels. Bundles leave them out; checkpoints have them."""
    from ordcon_jax.training.engine.checkpoints import open_checkpoints  # Orbax is slow to import

    objective = model.details.config["objective"]
    if objective in OBJECTIVES and not OBJECTIVES[objective].proxies:
        return None
    saved = open_checkpoints(run.checkpoints).peek()
    if saved is None or "proxies" not in (variables := saved["best"]["variables"])["params"]:
        return None
    values = variables["constants"]["label_values"].astype(np.float64)
    return variables["params"]["proxies"], getattr(model, "scale", Scale()).original(values)


def _strip(person: str, faces: Faces, rows: np.ndarray) -> Strip:
    spread = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_FACES_IN_A_STRIP), dtype=int)
    return Strip(
        person, [(face_uri(faces.images[r]), f"{faces.labels[r]:g}") for r in rows[spread]]
    )
