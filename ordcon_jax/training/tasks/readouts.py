"""Fitting readouts to a trained encoder's features."""

from typing import Any

import numpy as np

from age_datasets.metrics.estimates import mean_absolute_error
from ordcon_jax.models.encoder import HeadKind
from ordcon_jax.models.heads import Readout
from ordcon_jax.training.objectives import YEARS_PER_UNIT, middle_age

# A prototype is a mean over at least this much, so that it is nobody's own features.
FEWEST_IMAGES = 5
FEWEST_PEOPLE = 3

_SHARPNESSES = (5, 10, 20, 40, 80, 160)
_RIDGE = 1e-3


def standardisation(features: np.ndarray, length: float = 1.0) -> dict[str, np.ndarray]:
    """The constants with which `Standardise` gives centred features this typical length."""
    centre = features.mean(0, keepdims=True)
    spread = np.sqrt(np.square(features - centre).sum(-1).mean())
    return {"centre": centre, "scale": np.array((spread or 1) / length, np.float32)}


def least_squares_head(
    features: np.ndarray, ages: np.ndarray, label_values: np.ndarray
) -> dict[str, Any]:
    """A linear `Head`'s variables by ridge regression, which L1 fine-tuning then starts from."""
    constants = standardisation(features)
    x = ((features - constants["centre"]) / constants["scale"]).astype(np.float64)
    y = (ages - middle_age(label_values)) / YEARS_PER_UNIT
    kernel = np.linalg.solve(x.T @ x + _RIDGE * len(x) * np.eye(x.shape[1]), x.T @ y)
    dense = {"kernel": kernel[:, None].astype(np.float32), "bias": np.array([y.mean()], np.float32)}
    return {"params": {"dense": dense}, "constants": {"standardise": constants}}


def head_readout(head: dict[str, Any], kind: HeadKind, label_values: np.ndarray) -> Readout:
    """The readout that equals a `Head` with these variables."""
    dense, constants = head["params"]["dense"], head["constants"]["standardise"]
    kernel, bias = dense["kernel"] / constants["scale"], dense["bias"][None, :]
    if kind == "linear":
        kernel, bias = (
            kernel * YEARS_PER_UNIT,
            bias * YEARS_PER_UNIT + float(middle_age(label_values)),
        )
    return Readout(kind, constants["centre"], kernel, bias, label_values.astype(np.float32))


def prototype_readouts(features: np.ndarray, ages: np.ndarray, people: np.ndarray) -> list[Readout]:
    """Readouts from the mean features of each age, from the smoothest to the sharpest."""
    groups = pool_ages(ages, people)
    if len(groups) < 2:
        return []
    centre = features.mean(0, keepdims=True)
    means = np.stack([features[rows].mean(0) for rows in groups]) - centre
    directions = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)
    group_ages = np.array([ages[rows].mean() for rows in groups], np.float32)
    bias = np.log([[len(rows) for rows in groups]], dtype=np.float32)  # common ages are likelier
    return [
        Readout("prototypes", centre, sharpness * directions.T, bias, group_ages)
        for sharpness in _SHARPNESSES
    ]


def pool_ages(ages: np.ndarray, people: np.ndarray) -> list[np.ndarray]:
    """The rows of each whole year, with neighbouring years pooled until a group is large enough."""
    years = np.floor(ages)
    groups: list[np.ndarray] = []
    rows = np.zeros(0, int)
    for year in np.unique(years):
        rows = np.concatenate([rows, np.flatnonzero(years == year)])
        named = people[rows][people[rows] != ""]
        distinct = len(set(named)) + len(rows) - len(named)
        if len(rows) >= FEWEST_IMAGES and distinct >= FEWEST_PEOPLE:
            groups.append(rows)
            rows = rows[:0]
    if groups:
        groups[-1] = np.concatenate([groups[-1], rows])
    return groups


def best_readout(
    readouts: list[Readout], features: np.ndarray, ages: np.ndarray
) -> tuple[Readout, float]:
    errors = [mean_absolute_error(np.asarray(readout(features)), ages) for readout in readouts]
    best = int(np.argmin(errors))
    return readouts[best], errors[best]
