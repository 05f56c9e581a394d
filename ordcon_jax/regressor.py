"""`fit` as a scikit-learn estimator."""

from collections.abc import Callable
from typing import Any, Self

import flax.linen as nn
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ordcon_jax.inference.ordered import Prediction
from ordcon_jax.training.arguments import FEWEST_ROWS
from ordcon_jax.training.config import Config
from ordcon_jax.training.fit import fit
from ordcon_jax.training.objectives.base import Objective
from ordcon_jax.training.presets import changed, make_config
from ordcon_jax.trunks.base import Trunk


class OrdConRegressor(RegressorMixin, BaseEstimator):
    """Estimates the median of an ordered label from `[N, d]` numbers.

    Args:
        config: From `make_config`.
        trunk: As for `fit`.
        objective: As for `fit`.
        random_state: Replaces the config's seed, unless it is None.

    Attributes:
        model_: What `fit` returned.
    """

    def __init__(
        self,
        config: Config | None = None,
        trunk: str | Trunk | nn.Module | None = None,
        objective: str | Objective | Callable[..., Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.config = config
        self.trunk = trunk
        self.objective = objective
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on `X` and `y`. Rows of one of `groups` never straddle training and validation.

        Returns:
            This estimator.
        """
        X, y = validate_data(
            self, X, y, y_numeric=True, ensure_min_samples=FEWEST_ROWS, dtype=np.float64
        )
        config = self.config or make_config()
        if self.random_state is not None:
            config = changed(config, seed=check_random_state(self.random_state).randint(2**31))
        self.model_ = fit(X, y, groups, config, self.trunk, self.objective)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Estimate each row's label.

        Returns:
            `[N]` float64.
        """
        return self.predict_interval(X).value

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Prediction:
        """The estimates with their intervals.

        Returns:
            `[N]` arrays `value`, `low` and `high`.
        """
        check_is_fitted(self)
        return self.model_.predict(validate_data(self, X, reset=False, dtype=np.float64), coverage)
