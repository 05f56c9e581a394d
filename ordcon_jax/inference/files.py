"""Estimates for the rows of a file of numbers."""

import os

import numpy as np

from age_datasets import DataOptions, InputError
from age_datasets.sources.embeddings import read_embeddings
from age_datasets.sources.numbers import read_columns
from age_datasets.sources.tables import TEXT_SUFFIXES
from age_datasets.storage.files import as_path, local_path
from ordcon_jax.inference.ordered import Estimate, OrderedModel


def estimate_file(model: OrderedModel, path: str | os.PathLike[str]) -> list[Estimate]:
    """A table, whose columns are found by their titles, or an `.npz` of embeddings."""
    name = os.fspath(path).lower()
    if name.endswith(TEXT_SUFFIXES) and model.intake.columns:
        files, numbers, reasons = read_columns(local_path(path), model.intake.columns)
    elif name.endswith(".npz") and len(model.intake.shape) == 1:
        faces = read_embeddings(as_path(path), DataOptions(person_column="none"))
        numbers = model.trunk.inputs_in(faces)
        files = faces.files.tolist() + [skipped.file for skipped in faces.skipped]
        reasons = [""] * len(faces) + [skipped.reason for skipped in faces.skipped]
    else:
        wanted = "a CSV with its columns" if model.intake.columns else "arrays, or an .npz of rows"
        raise InputError(
            f"this model was not trained on photos, and cannot read {path}: give {wanted}"
        )
    usable = numbers[np.isfinite(numbers).all(-1)]
    if not files:
        raise InputError(f"{path} has a header but no rows: add some")
    answers = zip(
        *model.estimate(model.encode(model.read(usable))) if len(usable) else (), strict=True
    )
    return [
        Estimate(file, error=reason) if reason else Estimate(file, *map(float, next(answers)))  # type: ignore[arg-type]
        for file, reason in zip(files, reasons, strict=True)
    ]
