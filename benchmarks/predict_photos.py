"""`predict` on FG-NET's original photos, through YuNet, beside `eval` on the annotated eyes; and
the same photos rotated by EXIF, in CMYK, eight times larger, turned without a tag, and at a
tenth of their brightness.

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

_EXIF_ORIENTATION, _TURN_CLOCKWISE = 0x0112, 6


def save_forms(photo: Image.Image, folder: Path) -> dict[str, Path]:
    folder.mkdir()
    exif = Image.Exif()
    exif[_EXIF_ORIENTATION] = _TURN_CLOCKWISE
    names = ("rotated by EXIF", "CMYK", "8 times larger", "sideways", "upside down", "dark")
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
    by_detector, by_points = (
        np.abs(age - scores["truth"])[found].mean() for age in (plain, scores["age"])
    )
    print(
        f"{found.sum()} of {len(photos)} faces found: MAE {by_detector:.2f}, "
        f"and {by_points:.2f} by eval"
    )
    forms = [
        save_forms(Image.open(photo).convert("RGB"), scratch / f"forms of {photo.stem}")
        for photo in np.array(photos)[found]
    ]
    for name in forms[0]:
        move = np.abs(ages([own[name] for own in forms]) - plain[found])
        print(
            f"{name}: median change {np.nanmedian(move):.2f} years, "
            f"largest {np.nanmax(move):.2f}; {(move <= 2).sum()} of {len(move)} within 2; "
            f"{np.isnan(move).sum()} refused"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], Path(folder))
