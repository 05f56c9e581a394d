"""Each fold's age model on its held-out photos: through either detector, and as an ONNX export.

python benchmarks/detectors.py CROSSVAL_RUN FGNET.zip
"""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import age_datasets
import ordcon_jax
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.training.engine.run import Run
from printing import print_table


def main(run: str, archive: str, scratch: Path) -> None:
    shutil.unpack_archive(archive, scratch)
    faces, parts = age_datasets.load(archive), []
    for fold in sorted(Path(run).glob("fold-*")):
        model, scores = ordcon_jax.load(fold), read_result(Run(fold))[1]
        photos = [scratch / file for file in faces.files[scores["rows"]]]
        model.export(export := scratch / f"{fold.name}.onnx", "onnx")
        ages = [
            [one.age for one in way.predict_age(photos, every_face=False)]
            for way in (model.found_by("68"), model.found_by("yunet"), ordcon_jax.load(export))
        ]
        parts.append(np.array([scores["rows"], scores["age"], *ages], float))
    rows, annotated, dlib, yunet, exported = np.hstack(parts)
    truth, both = faces.ages[rows.astype(int)], np.isfinite(dlib + yunet)
    ways = {"Annotated pupils": annotated, "dlib's 68 points": dlib, "YuNet": yunet}
    ways["YuNet, and an ONNX export"] = exported

    def row(name: str, age: np.ndarray) -> list[str]:
        moves = abs(age - yunet)[both]
        found, error = f"{np.isfinite(age).sum():,}", f"{abs(age - truth)[both].mean():.2f}"
        return [name, found, error, f"{moves.mean():.2f}", f"{moves.max():.2g}"]

    titles = f"Faces, of {len(rows):,}", f"MAE on the {both.sum()} that all have"
    header = ["Aligned by", *titles, "Mean distance from YuNet's ages", "Largest"]
    print_table(header, itertools.starmap(row, ways.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], Path(folder))
