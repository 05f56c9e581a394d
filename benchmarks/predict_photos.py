"""How far a run's estimates move when its held-out photos are saved in other ways.

python benchmarks/predict_photos.py RUN FGNET.zip
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import age_datasets
import ordcon_jax
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.training.engine.run import Run
from printing import print_table

_EXIF_ORIENTATION, _TURN_CLOCKWISE = 0x0112, 6


def save_forms(photo: Image.Image, folder: Path) -> dict[str, Path]:
    folder.mkdir()
    exif = Image.Exif()
    exif[_EXIF_ORIENTATION] = _TURN_CLOCKWISE
    names = ["Rotated by EXIF", "In CMYK", "Eight times larger", "Sideways, without a tag"]
    names += ["Upside down", "At a tenth of the brightness"]
    paths = {name: folder / f"{name}.jpg" for name in names}
    rotated, cmyk, large, sideways, inverted, dark = paths.values()
    photo.rotate(90, expand=True).save(sideways, quality=95)
    photo.rotate(180).save(inverted, quality=95)
    photo.point(lambda level: round(level / 10)).save(dark, quality=95)
    photo.rotate(90, expand=True).save(rotated, exif=exif, quality=95)
    photo.convert("CMYK").save(cmyk, quality=95)
    photo.resize((8 * photo.width, 8 * photo.height)).save(large, quality=95)
    return paths


def main(run: str, archive: str, scratch: Path) -> None:
    model, scores = ordcon_jax.load(run), read_result(Run(run))[1]
    shutil.unpack_archive(archive, scratch)
    photos = [scratch / file for file in age_datasets.load(archive).files[scores["rows"]]]

    def ages(paths: list[Path]) -> np.ndarray:
        return np.array([one.age for one in model.predict_age(paths, every_face=False)], float)

    plain = ages(photos)
    found = ~np.isnan(plain)
    forms = [
        save_forms(Image.open(photo).convert("RGB"), scratch / f"forms of {photo.stem}")
        for photo in np.array(photos)[found]
    ]

    def row(name: str) -> list[object]:
        move = np.abs(ages([own[name] for own in forms]) - plain[found])
        median, largest = f"{np.nanmedian(move):.2f}", f"{np.nanmax(move):.1f}"
        return [name, median, (move <= 2).sum(), largest, np.isnan(move).sum()]

    titles = "Median change, years", f"Within two years, of {len(forms)}", "Largest", "Refused"
    print_table(["The same photo", *titles], map(row, forms[0]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], Path(folder))
