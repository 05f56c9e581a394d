"""The feature space as training goes on: a few validation rows in a plane, at a few steps."""

from typing import NamedTuple

import numpy as np

from age_datasets.errors import parsing, require
from age_datasets.metrics.recognition import unit_rows
from age_datasets.storage.records import parse_npz, write_npz
from ordcon_jax.training.engine.run import Run


class Plane:
    """The first two principal components of features at unit length.

    Attributes:
        shares: Those of the variance that the two hold.
    """

    def __init__(self, features: np.ndarray) -> None:
        units = _finite_units(features)
        self._centre = units.mean(0)
        _, lengths, axes = np.linalg.svd(units - self._centre, full_matrices=False)
        self._axes = np.pad(axes, ((0, 1), (0, 0)))[:2]  # there may be only one
        self.shares = np.append(lengths, 0)[:2] ** 2 / max(np.square(lengths).sum(), 1e-30)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (_finite_units(features) - self._centre) @ self._axes.T


def _finite_units(features: np.ndarray) -> np.ndarray:
    """A run that diverges is for the loop to report."""
    return unit_rows(np.where(np.isfinite(features), features, 0).astype(np.float64))


class Glances(NamedTuple):
    """`points` is `[steps, labels, 2]`, and `shares` `[steps, 2]`."""

    steps: np.ndarray
    labels: np.ndarray
    points: np.ndarray
    shares: np.ndarray


def write_glances(run: Run, by_step: dict[int, dict[str, np.ndarray]], labels: np.ndarray) -> None:
    stacked = (np.stack([one[name] for one in by_step.values()]) for name in ("points", "shares"))
    write_npz(run.glances_file, Glances(np.array([*by_step]), labels, *stacked)._asdict())


def read_glances(run: Run) -> Glances | None:
    if not run.glances_file.exists():
        return None
    content = run.glances_file.read_bytes()
    with parsing(run.glances_file):
        seen = Glances(**parse_npz(content))
        require(seen.points.shape == (len(seen.steps), len(seen.labels), 2))
        require(seen.shares.shape == (len(seen.steps), 2))
    return seen
