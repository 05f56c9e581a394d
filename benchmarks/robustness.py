"""An experiment's models on their test faces when those are spoiled, and on another set.

Each fold meets its own random faces of the other set, the same for every arm and seed. It prints
the experiment's JSON, with one more MAE for each condition.

python benchmarks/robustness.py EXPERIMENT_FOLDER SOURCE OTHER_SOURCE
"""

import dataclasses
import functools
import io
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import age_datasets
import ordcon_jax
from age_datasets import Faces
from age_datasets.protocols.split import groups
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.evaluation.scorer import Scores, pool
from ordcon_jax.experiments.comparison import compare
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.predictions import score_rows

BLUR_PIXELS, NOISE_LEVELS, JPEG_QUALITY = 3, 25, 10
OTHERS_A_FOLD = 200


def blurred(crop: np.ndarray, _: int) -> np.ndarray:
    return np.asarray(Image.fromarray(crop).filter(ImageFilter.GaussianBlur(BLUR_PIXELS)))


def noisy(crop: np.ndarray, row: int) -> np.ndarray:
    return np.random.default_rng(row).normal(crop, NOISE_LEVELS).round().clip(0, 255)


def compressed(crop: np.ndarray, _: int) -> np.ndarray:
    Image.fromarray(crop).save(file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return np.asarray(Image.open(file))


SPOILERS = {"blur": blurred, "noise": noisy, "jpeg": compressed}


@functools.cache
def shown(source: str, framing: age_datasets.Framing, condition: str) -> Faces:
    faces = age_datasets.load(source).framed(framing)
    if spoil := SPOILERS.get(condition):
        crops = [spoil(crop, row).astype(np.uint8) for row, crop in enumerate(faces.images)]
        return dataclasses.replace(faces, images=np.stack(crops), folder=None)
    return faces


def scored(run: Run, source: str, condition: str) -> Scores:
    """Kept in the run's folder, so that the benchmark resumes."""
    if not (kept := Path(run.folder, f"scores-{condition}.npz")).exists():
        model, (result, own) = ordcon_jax.load(run.folder), read_result(run)
        faces, rows = shown(source, model.framing, condition), own["rows"]
        if condition not in SPOILERS:
            start = result.context.fold * OTHERS_A_FOLD
            rows = np.random.default_rng(0).permutation(len(faces))[start : start + OTHERS_A_FOLD]
        np.savez(kept, **score_rows(model, model.read_set(faces), rows, faces.labels[rows]))
    return dict(np.load(kept))


def main(folder: str, own_source: str, other_source: str) -> None:
    result = json.loads(Path(folder, "result.json").read_text())

    def folds(arm: str, seed: int) -> list[Run]:
        place = Path(folder, f"{result['experiment']}-{arm}", f"seed-{seed}")
        return [Run(fold) for fold in sorted(place.glob("fold-*"))]

    runs = {
        arm["name"]: [folds(arm["name"], seed) for seed in range(result["seeds"])]
        for arm in result["arms"]
    }
    like = read_result(runs[result["arms"][0]["name"]][0][0])[0]
    for condition, source in (
        dict.fromkeys(SPOILERS, own_source) | {"other": other_source}
    ).items():
        scores = {
            name: [pool([scored(run, source, condition) for run in own]) for own in seeds]
            for name, seeds in runs.items()
        }
        compared = compare(scores, groups(age_datasets.load(source)), like).to_json()
        for arm, there in zip(result["arms"], compared["arms"], strict=True):
            arm |= {condition: there["mae"], f"baseline_{condition}": there["baseline_mae"]}
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
