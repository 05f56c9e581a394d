"""What a data set holds, in figures and pictures."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from age_datasets.errors import InputError
from age_datasets.faces import Faces


def summarise(faces: Faces) -> dict[str, Any]:
    ages = faces.ages[~np.isnan(faces.ages)]

    def age(statistic: Any) -> float | None:
        if not len(ages):
            return None
        value = round(float(statistic(ages)), 2)
        return int(value) if value.is_integer() else value

    return {
        "dataset": faces.dataset,
        "synthetic": faces.synthetic,
        "images": len(faces),
        "people": len(set(faces.people.tolist()) - {""}),
        "age_min": age(np.min),
        "age_median": age(np.median),
        "age_max": age(np.max),
        "without_age": len(faces) - len(ages),
        "without_person": int((faces.people == "").sum()),
        "copies": len(faces) - len(np.unique(faces.digests)),
        "genders": dict(Counter(faces.genders[faces.genders != ""].tolist())),
        "ethnicities": dict(Counter(faces.ethnicities[faces.ethnicities != ""].tolist())),
        "skipped": [skipped._asdict() for skipped in faces.skipped],
    }


def write_contact_sheet(faces: Faces, path: Path, columns: int = 10, rows: int = 6) -> None:
    """Crops spread evenly from the youngest to the oldest, each with its age."""
    count, size = min(len(faces), columns * rows), faces.framing.size
    chosen = np.argsort(faces.ages, kind="stable")[np.linspace(0, len(faces) - 1, count, dtype=int)]
    sheet = Image.new("RGB", (size * min(count, columns), size * -(-count // columns)), "white")
    for place, row in enumerate(chosen):
        tile = Image.fromarray(faces.images[row])
        if not np.isnan(faces.ages[row]):
            label = f"{faces.ages[row]:g}"
            ImageDraw.Draw(tile).text((3, 1), label, font_size=14, stroke_width=1, stroke_fill=0)
        sheet.paste(tile, (place % columns * size, place // columns * size))
    sheet.save(path)


def write_age_histogram(faces: Faces, path: Path) -> None:
    from matplotlib.figure import Figure

    ages = faces.ages[~np.isnan(faces.ages)]
    if not len(ages):
        raise InputError("no image has an age, so there is no histogram: drop --histogram")
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.hist(ages, bins=np.arange(int(ages.min()), int(ages.max()) + 2).tolist())
    axes.set(xlabel="Age in years", ylabel="Images", title=f"{faces.dataset}: {len(ages):,} images")
    figure.savefig(path, dpi=120)
