"""Each fold's age model on its held-out photos: through either detector, and as an ONNX export.

python benchmarks/detectors.py CROSSVAL_RUN FGNET.zip
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import age_datasets
import ordcon_jax
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.training.engine.run import Run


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
    print(f"Of {len(rows)}, dlib finds {np.isfinite(dlib).sum()}, YuNet {np.isfinite(yunet).sum()}")
    for name, age in {"annotated pupils": annotated, "dlib": dlib, "YuNet": yunet}.items():
        error = abs(age - truth)[both].mean()
        print(f"MAE on the {both.sum()} that both find, by {name}: {error:.3f}")
    print(f"The detectors' ages differ by a mean of {abs(dlib - yunet)[both].mean():.2f}")
    print(f"ONNX and Flax differ by up to {np.nanmax(abs(exported - yunet)):.1e} years")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], Path(folder))
