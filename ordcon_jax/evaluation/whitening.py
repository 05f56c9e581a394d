"""The linear baseline for frozen embeddings: whitening how one person's photos vary."""

from collections.abc import Callable

import numpy as np

_SHRINKAGE = 0.1


def within_person_whitening(
    embeddings: np.ndarray, people: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit the map. The covariance is shrunk by a tenth towards its mean variance."""
    owners = np.unique(people, return_inverse=True)[1]
    sums = np.zeros((owners.max() + 1, embeddings.shape[1]))
    np.add.at(sums, owners, embeddings)
    residuals = embeddings - (sums / np.bincount(owners)[:, None])[owners]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    variances = (1 - _SHRINKAGE) * variances + _SHRINKAGE * (variances.mean() or 1)
    centre, matrix = embeddings.mean(0), axes / np.sqrt(variances)
    return lambda new: ((new - centre) @ matrix).astype(np.float32)
