"""IFP as a scikit-learn classifier."""

import os
import warnings
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ifp import storage
from ifp.distances import Metric
from ifp.ensemble import Ensemble, trainable
from ifp.pairing import Galleries, Statistics, nearest_neighbour_scores, sample_keys
from ifp.selection import fit_ensemble


def resolve(features: np.ndarray, regions: int | str, metric: str) -> tuple[int, Metric]:
    """Byte codes get the paper's ten regions and Hamming distance; the rest are embeddings."""
    is_codes = features.dtype.kind in "iub"
    if regions == "auto":
        regions = 10 if is_codes and features.shape[1] % 10 == 0 else 1
    if metric == "auto":
        metric = "hamming" if is_codes else "euclidean"
    return int(regions), metric  # type: ignore[return-value]


class IFPClassifier(ClassifierMixin, BaseEstimator):
    """Names the enrolled individual whose photos, taken together, best match a face.

    A sample that is itself enrolled is never paired with itself or a copy of itself, so a score on
    the training data is a leave-one-out score.

    Args:
        regions: The number of equal parts of a feature vector. "auto" is 10 for integer codes
            that divide so, and 1 otherwise.
        metric: "auto" is Hamming for integer codes, and Euclidean otherwise.
        statistics: Of a region's distances to one individual. "paper" is `std * mean`; "auto"
            chooses by validation inside the training people.
        gamma: Of the RBF kernel on standardised statistics, or "auto" to choose likewise.
        C: The SVMs' cost of a margin error.
        random_state: Seeds the validation, and which images the galleries give up.
        n_jobs: Threads that fit the SVMs.

    Attributes:
        classes_: The enrolled people.
        ensemble_: The SVMs, with the chosen `statistics` and `gamma`.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> people = np.repeat(["ann", "bo", "cy", "di"], 5)
        >>> faces = np.repeat(rng.normal(size=(4, 16)), 5, 0) + rng.normal(size=(20, 16)) / 4
        >>> model = IFPClassifier().fit(faces[:15], people[:15]).enrol(faces[15:19], people[15:19])
        >>> model.predict(faces[19:]).tolist()
        ['di']
    """

    def __init__(
        self,
        regions: int | Literal["auto"] = "auto",
        metric: Metric | Literal["auto"] = "auto",
        statistics: Statistics | Literal["auto"] = "auto",
        gamma: float | Literal["auto"] = "auto",
        C: float = 1.0,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.regions = regions
        self.metric = metric
        self.statistics = statistics
        self.gamma = gamma
        self.C = C
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Train on `[N, length]` features and the person of each, and enrol those people."""
        features, people = validate_data(self, X, y)
        check_classification_targets(people)
        self.regions_, self.metric_ = resolve(features, self.regions, self.metric)
        self._set_gallery(features.copy(), people.copy())
        table = self._galleries.pair(features, sample_keys(features))
        owners = np.searchsorted(self.classes_, people)
        self.ensemble_: Ensemble | None = None
        if len(trainable(table, owners)):
            settings = (self.statistics, self.gamma, self.C, self.random_state, self.n_jobs)
            self.ensemble_ = fit_ensemble(table, owners, *settings)
        else:
            warnings.warn(
                "No SVM can be trained without two people who have two photos each; "
                "individuals are ranked by their nearest photo.",
                stacklevel=2,
            )
        return self

    def enrol(self, X: Any, y: Any) -> Self:
        """Add photos of new or known people. The SVMs stay as they are."""
        check_is_fitted(self)
        features, people = validate_data(self, X, y, reset=False)
        self._set_gallery(
            np.concatenate([self.features_, features]), np.concatenate([self.people_, people])
        )
        return self

    def margins(self, X: Any) -> np.ndarray:
        """`[N, people]` mean margins of the SVMs; -inf where no photo of a person is left."""
        return np.concatenate([self._margins(table) for table in self._tables(X)])

    def decision_function(self, X: Any) -> np.ndarray:
        """`margins` or, for two people and as scikit-learn expects, the second's lead."""
        margins = self.margins(X)
        if margins.shape[1] != 2:
            return margins
        finite = np.nan_to_num(margins).astype(np.float64)
        return finite[:, 1] - finite[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        best = [self._margins(table).argmax(-1) for table in self._tables(X)]
        return self.classes_[np.concatenate(best)]

    def match(self, X: Any) -> np.ndarray:
        """`[N, people]`: whether the majority of the SVMs calls each pair a match."""
        tables = list(self._tables(X))
        if self.ensemble_ is None:
            raise ValueError("no SVM was trained: fit on people who have two photos each")
        return np.concatenate([self.ensemble_.vote(table)[1] for table in tables])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. It holds the enrolled features, which are biometric data."""
        check_is_fitted(self)
        header = {"params": self.get_params(), "regions": self.regions_, "metric": self.metric_}
        arrays = {"features": self.features_, "people": np.array(self.people_.tolist())}
        svms = self.ensemble_.to_arrays() if self.ensemble_ else {}
        storage.save(path, "IFPClassifier", header, arrays | svms)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        header, arrays = storage.load(path, "IFPClassifier")
        model = cls(**header["params"])
        model.regions_, model.metric_ = header["regions"], header["metric"]
        model.n_features_in_ = arrays["features"].shape[1]
        model.ensemble_ = Ensemble.from_arrays(arrays) if "vectors" in arrays else None
        model._set_gallery(arrays["features"], arrays["people"])
        return model

    def _set_gallery(self, features: np.ndarray, people: np.ndarray) -> None:
        self.features_, self.people_ = features, people
        self.classes_, owners = np.unique(people, return_inverse=True)
        self._galleries = Galleries(
            features, owners, sample_keys(features), self.regions_, self.metric_, self.random_state
        )

    def _tables(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        features = validate_data(self, X, reset=False)
        return self._galleries.blocks(features, sample_keys(features))

    def _margins(self, table: np.ndarray) -> np.ndarray:
        return self.ensemble_.margins(table) if self.ensemble_ else nearest_neighbour_scores(table)
