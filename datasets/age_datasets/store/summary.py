"""What a data set holds, in figures and pictures."""

import dataclasses
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.results import Record

_MOST_BARS = 150


@dataclasses.dataclass(frozen=True)
class Summary(Record):
    """`label` is what is to be learned, and `label_range` its least, median and most."""

    dataset: str
    synthetic: bool
    images: int
    people: int
    label: str
    label_range: list[float]
    without_label: int
    age_min: float | None
    age_median: float | None
    age_max: float | None
    without_age: int
    without_person: int
    copies: int
    genders: dict[str, int]
    ethnicities: dict[str, int]
    columns: tuple[str, ...]
    skipped: list[dict[str, str]]


def summarise(faces: Faces) -> Summary:
    ages: list[float | None] = [round(age, 2) for age in _extent(faces.ages)]
    low, median, high = ages or (None, None, None)
    return Summary(
        dataset=faces.dataset,
        synthetic=faces.synthetic,
        images=len(faces),
        people=len(set(faces.people.tolist()) - {""}),
        label=faces.label,
        label_range=_extent(faces.labels),
        without_label=int(np.isnan(faces.labels).sum()),
        age_min=low,
        age_median=median,
        age_max=high,
        without_age=int(np.isnan(faces.ages).sum()),
        without_person=int((faces.people == "").sum()),
        copies=len(faces) - len(np.unique(faces.digests)),
        genders=dict(Counter(faces.genders[faces.genders != ""].tolist())),
        ethnicities=dict(Counter(faces.ethnicities[faces.ethnicities != ""].tolist())),
        columns=faces.columns,
        skipped=[skipped._asdict() for skipped in faces.skipped],
    )


def _extent(labels: np.ndarray) -> list[float]:
    known = labels[~np.isnan(labels)]
    extent = np.quantile(known, [0, 0.5, 1]).tolist() if len(known) else []
    return [int(value) if value.is_integer() else value for value in extent]


def write_contact_sheet(faces: Faces, path: Path, columns: int = 10, rows: int = 6) -> None:
    """Crops spread evenly from the lowest label to the highest, each with its own."""
    if faces.embeddings is not None:
        raise InputError("this source holds no images: drop `contact_sheet`")
    count, size = min(len(faces), columns * rows), faces.framing.size
    chosen = np.argsort(faces.labels, kind="stable")[
        np.linspace(0, len(faces) - 1, count, dtype=int)
    ]
    sheet = Image.new("RGB", (size * min(count, columns), size * -(-count // columns)), "white")
    for place, row in enumerate(chosen):
        tile = Image.fromarray(faces.images[row])
        if not np.isnan(faces.labels[row]):
            label = f"{faces.labels[row]:g}"
            ImageDraw.Draw(tile).text((3, 1), label, font_size=14, stroke_width=1, stroke_fill=0)
        sheet.paste(tile, (place % columns * size, place // columns * size))
    sheet.save(path)


def write_histogram(faces: Faces, path: Path) -> None:
    from matplotlib.figure import Figure

    known = faces.labels[~np.isnan(faces.labels)]
    if not len(known):
        raise InputError(f"no {faces.label} is known, so there is no histogram: drop `histogram`")
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    is_whole = np.ptp(known) < _MOST_BARS and (known % 1 == 0).all()
    axes.hist(
        known, np.arange(known.min(), known.max() + 2).tolist() if is_whole else _MOST_BARS // 3
    )
    axes.set_xlabel(faces.label, parse_math=False)
    axes.set(ylabel="Count", title=f"{faces.dataset}: {len(known):,} in all")
    figure.savefig(path, dpi=120)
