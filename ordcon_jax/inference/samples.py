"""Made-up rows that suit a model, on which it is compared with its copies."""

import numpy as np

from age_datasets.drawing import draw_face
from age_datasets.photos.cropping import crop_face
from ordcon_jax.inference.flax_models import FlaxModel


def sample_rows(model: FlaxModel, count: int) -> np.ndarray:
    """As the trunk's `extract` gives them, and the same on every machine and in every release."""
    intake = model.intake
    shape = (count, *intake.shape)
    waves = np.sin(np.arange(np.prod(shape), dtype=np.float64) ** 1.3).reshape(shape)
    if intake.dtype == "uint8":
        return (127.5 * (1 + waves)).astype(np.uint8)
    if intake.dtype == "int32":
        return (waves > 0).astype(np.int32)
    if intake.centre:
        rows = np.array(intake.centre) + np.array(intake.spread) * waves
        return rows.astype(np.float64 if intake.needs_64_bits else np.float32)
    return model.trunk.typical(model.variables, waves).astype(np.float32)


def lifelike_rows(model: FlaxModel, count: int) -> np.ndarray:
    """Drawn faces, for a model of faces."""
    if not (model.framing and model.architecture.takes_pixels):
        return sample_rows(model, count)
    drawn = (draw_face(person, age=10 * person) for person in range(count))
    return np.stack([crop_face(*face, model.framing) for face in drawn])
