"""Measures of identity features: Align, and how much age is left in them."""

import functools

import jax
import numpy as np

from ordcon_jax import losses
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.models.encoder import Encoder
from ordcon_jax.training.augmentation import augment
from ordcon_jax.training.config import Augmentation
from ordcon_jax.trunks.base import Variables

_BATCH = 16
_MOST_ALIGN_IMAGES = 256
_PROBE_FOLDS = 5
_MOST_PROBE_IMAGES = 4000


def view_alignment(model: FlaxModel, crops: Inputs, rows: np.ndarray) -> float:
    """Align (Eq. 23), on two views of each crop under the default augmentation."""
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ALIGN_IMAGES), dtype=int)]
    variables = jax.device_put(model.variables, jax.local_devices()[0])
    batches = np.resize(rows, (-(-len(rows) // _BATCH), _BATCH))

    def view(number: int) -> np.ndarray:
        features = [
            _augmented_features(model.encoder, variables, crops[batch], 2 * at + number)
            for at, batch in enumerate(batches)
        ]
        return np.concatenate(features)[: len(rows)]

    return float(losses.alignment(view(0), view(1)))


@functools.partial(jax.jit, static_argnums=0)
def _augmented_features(
    encoder: Encoder, variables: Variables, crops: jax.Array, seed: int
) -> jax.Array:
    one_view = functools.partial(augment, size=encoder.architecture.input_shape, how=Augmentation())
    views = jax.vmap(one_view)(jax.random.split(jax.random.key(seed), len(crops)), crops)
    return encoder.apply(variables, views)["identity"]  # type: ignore[call-overload,return-value]


def age_probe_errors(features: np.ndarray, ages: np.ndarray, people: np.ndarray) -> np.ndarray:
    """`[N, 2]` errors of ridge regression from features to age, and of the median, by
    cross-validation over people. Empty where ages or people are too few."""
    from sklearn.linear_model import RidgeCV  # slow to import, and the other task needs none of it
    from sklearn.model_selection import GroupKFold

    rows = np.flatnonzero(~np.isnan(ages))[:_MOST_PROBE_IMAGES]
    if len(np.unique(people[rows])) < _PROBE_FOLDS:
        return np.zeros((0, 2))
    errors = []
    for fitting, held in GroupKFold(_PROBE_FOLDS).split(rows, groups=people[rows]):
        fitting, held = rows[fitting], rows[held]
        ridge = RidgeCV(np.geomspace(1e-3, 1e3, 13)).fit(features[fitting], ages[fitting])
        guesses = np.column_stack(
            np.broadcast_arrays(ridge.predict(features[held]), np.median(ages[fitting]))
        )
        errors.append(np.abs(guesses - ages[held, None]))
    return np.concatenate(errors)
