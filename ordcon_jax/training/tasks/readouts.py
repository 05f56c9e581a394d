"""Fitting readouts to a trained encoder's features."""

import numpy as np

from age_datasets.metrics.recognition import unit_rows
from ordcon_jax.models.heads import LINEAR_UNIT, PROTOTYPES, Readout, middle
from ordcon_jax.training.examples import rows_by_label
from ordcon_jax.trunks.base import Variables
from ordcon_jax.trunks.layers.standardise import standardisation

# A prototype is a mean over at least this much, so that it is nobody's own features.
FEWEST_ROWS = 5
FEWEST_PEOPLE = 3

_SHARPNESSES = (5, 10, 20, 40, 80, 160)
_RIDGE = 1e-3


def least_squares_head(
    features: np.ndarray, targets: np.ndarray, label_values: np.ndarray
) -> Variables:
    """The linear head's variables by ridge regression, which L1 fine-tuning then starts from."""
    constants = standardisation(features)
    x = ((features - constants["centre"]) / constants["scale"]).astype(np.float64)
    y = (targets - middle(label_values)) / LINEAR_UNIT
    kernel = np.linalg.solve(x.T @ x + _RIDGE * len(x) * np.eye(x.shape[1]), x.T @ y)
    return _head(constants, kernel[:, None], [y.mean()])


def prototype_readouts(
    features: np.ndarray, targets: np.ndarray, labels: np.ndarray, people: np.ndarray
) -> list[Readout]:
    """Readouts from the mean features of each group, from the smoothest to the sharpest."""
    pools = pool_groups(labels, people)
    if len(pools) < 2:
        return []
    constants = standardisation(features)
    means = np.stack([features[rows].mean(0) for rows in pools]) - constants["centre"]
    values = np.array([targets[rows].mean() for rows in pools], np.float32)
    bias = np.log([len(rows) for rows in pools])  # common labels are likelier
    return [
        Readout(PROTOTYPES, _head(constants, sharpness * unit_rows(means).T, bias), values)
        for sharpness in _SHARPNESSES
    ]


def pool_groups(labels: np.ndarray, people: np.ndarray) -> list[np.ndarray]:
    """The rows of each group of labels, with neighbours pooled until they are enough."""
    pools: list[np.ndarray] = []
    rows = np.zeros(0, int)
    for own in rows_by_label(labels):
        rows = np.concatenate([rows, own])
        named = people[rows][people[rows] != ""]
        distinct = len(set(named)) + len(rows) - len(named)
        if len(rows) >= FEWEST_ROWS and distinct >= FEWEST_PEOPLE:
            pools.append(rows)
            rows = rows[:0]
    if pools:
        pools[-1] = np.concatenate([pools[-1], rows])
    return pools


def _head(constants: Variables, kernel: np.ndarray, bias: np.typing.ArrayLike) -> Variables:
    dense = {"kernel": np.asarray(kernel, np.float32), "bias": np.asarray(bias, np.float32)}
    return {"params": {"dense": dense}, "constants": {"standardise": constants}}
