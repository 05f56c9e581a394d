"""The age features of held-out faces, with the proxies and single people's paths."""

from collections.abc import Iterator

import numpy as np
from matplotlib.colors import Normalize
from sklearn.decomposition import PCA

from age_datasets import Faces
from age_datasets.metrics.recognition import unit_rows
from age_datasets.protocols.split import groups
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.inference.encoding import encode
from ordcon_jax.inference.model import backbone_inputs
from ordcon_jax.report.charts import drawing, face_uri
from ordcon_jax.report.panels import Panel, Section, Strip
from ordcon_jax.report.subjects import Subject
from ordcon_jax.training.engine.checkpoints import open_checkpoints
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.objectives import OBJECTIVES

_MOST_IMAGES = 1500
_PATH_COLOURS = ("#d62728", "#ff7f0e")
_MOST_FACES_IN_A_STRIP = 8


def feature_space_section(subjects: list[Subject], show_faces: bool) -> Section:
    return Section(
        "Age feature space",
        "The first two principal components of the held-out images' unit-length age features. "
        "Lines follow the people with the widest span of ages, from youngest to oldest.",
        [
            panel
            for one in subjects
            if one.faces and one.folds
            for panel in _panel(one, one.faces, show_faces)
        ],
    )


def _panel(subject: Subject, faces: Faces, show_faces: bool) -> Iterator[Panel]:
    run = subject.folds[0]  # each fold has a space of its own
    rows = read_result(run)[1]["rows"]
    rows = _whole_people_first(rows, faces)[:_MOST_IMAGES]
    if len(rows) < 3:
        return
    model = read_bundle(run.folder)
    inputs = backbone_inputs(model.architecture.backbone, faces)
    features = unit_rows(encode(model.architecture, model.variables, inputs, rows)["age"])
    if features.shape[1] < 2:
        return
    pca = PCA(2, svd_solver="full").fit(features)
    points, ages = pca.transform(features), faces.ages[rows]
    paths = _longest_paths(faces.people[rows], ages)
    shares = [f"{share:.0%} of the variance" for share in pca.explained_variance_ratio_]
    with drawing(4.2, xlabel=shares[0], ylabel=shares[1], xticks=[], yticks=[]) as chart:
        scale = Normalize(ages.min(), ages.max())
        x, y = points.T
        dots = chart.axes.scatter(x, y, c=ages, norm=scale, s=14, lw=0, rasterized=True)
        chart.axes.figure.colorbar(dots, label="Age")
        if proxies := _proxies(run):
            x, y = pca.transform(unit_rows(proxies[0])).T
            marks = chart.axes.scatter(
                x, y, 26, proxies[1], marker="D", norm=scale, ec="black", lw=0.6
            )
            chart.name(marks, "Proxies")
        for (person, places), colour in zip(paths.items(), _PATH_COLOURS, strict=False):
            x, y = points[places].T
            label = f"{person}, from {ages[places[0]]:g} to {ages[places[-1]]:g}"
            chart.line(x, y, label, color=colour, linewidth=1.2, marker="o", fillstyle="none")
    shown = paths if show_faces and faces.embeddings is None else {}
    strips = [_strip(person, faces, rows[places]) for person, places in shown.items()]
    title = subject.name if len(subject.folds) == 1 else f"{subject.name}, {run.folder.name}"
    yield Panel(title, chart.uri, strips=strips)


def _whole_people_first(rows: np.ndarray, faces: Faces) -> np.ndarray:
    """Shuffled by person, so that a cut keeps a fair sample and whole paths."""
    names, owners = np.unique(groups(faces)[rows], return_inverse=True)
    return rows[np.argsort(np.random.default_rng(0).permutation(len(names))[owners], kind="stable")]


def _longest_paths(people: np.ndarray, ages: np.ndarray) -> dict[str, np.ndarray]:
    """Each chosen person's places, in order of age."""
    by_age = np.argsort(ages, kind="stable")
    paths = {str(name): by_age[people[by_age] == name] for name in np.unique(people) if name}
    spans = {name: np.ptp(ages[places]) for name, places in paths.items()}
    widest = sorted(spans, key=lambda name: -spans[name])[: len(_PATH_COLOURS)]
    return {name: paths[name] for name in widest if spans[name]}


def _proxies(run: Run) -> tuple[np.ndarray, np.ndarray] | None:
    """The learned proxies and their ages. Bundles leave them out; checkpoints have them."""
    if not OBJECTIVES[run.record()["config"]["objective"]].proxies:
        return None
    if (saved := open_checkpoints(run.checkpoints).peek()) is None:
        return None
    variables = saved["best"]["variables"]
    return variables["params"]["proxies"], variables["constants"]["label_values"]


def _strip(person: str, faces: Faces, rows: np.ndarray) -> Strip:
    spread = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_FACES_IN_A_STRIP), dtype=int)
    return Strip(person, [(face_uri(faces.images[r]), f"{faces.ages[r]:g}") for r in rows[spread]])
