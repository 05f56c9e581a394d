"""IFP as a scikit-learn classifier."""

import dataclasses
import numbers
import os
import warnings
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from age_datasets.errors import require
from age_datasets.results import Json
from age_datasets.storage.formats import Format
from ifp.distances import Metric, working_type
from ifp.ensemble import Ensemble, trainable
from ifp.geometry import metric_of_integers, resolve, some_people
from ifp.pairing import Galleries, Statistics, nearest_neighbour_scores, sample_keys
from ifp.selection import Training, fit_ensemble, training_part
from ifp.storage import ModelFile


@dataclasses.dataclass(frozen=True)
class _Header:
    params: Json
    regions: int
    metric: Metric


_FILE = ModelFile("IFPClassifier", Format(_Header))


class IFPClassifier(ClassifierMixin, BaseEstimator):
    """Names the enrolled individual whose photos, taken together, best match a face.

    A sample that is itself enrolled is never paired with itself or a copy of itself, so a score on
    the training data is a leave-one-out score. Only somebody's sole photo, which has nothing else
    to be paired with, is simply recognised by `predict`.

    Args:
        regions: The number of equal parts of a feature vector. "auto" is 10 for integer codes
            that divide so, and 1 otherwise.
        metric: "auto" is Hamming for bytes and Euclidean otherwise, except for integers whose
            training people the other of the two tells apart clearly better.
        statistics: Of a region's distances to one individual. "paper" is `std * mean`; "auto"
            chooses by validation inside the training people.
        gamma: Of the RBF kernel on standardised statistics, or "auto" to choose likewise.
        C: The SVMs' cost of a margin error.
        random_state: Seeds the validation, and which images the galleries give up.
        n_jobs: Threads that fit the SVMs.
        training: "paper" fits an SVM per individual, on all samples. "sampled" fits nine, on up
            to 1,500, so its time hardly grows with the set.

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
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        training: Training = "sampled",
    ) -> None:
        self.regions = regions
        self.metric = metric
        self.statistics = statistics
        self.gamma = gamma
        self.C = C
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.training = training

    def fit(self, X: Any, y: Any) -> Self:
        """Train on `[N, length]` features and the person of each, and enrol those people."""
        features, people = validate_data(self, X, y)
        check_classification_targets(people)
        owners, metric = np.unique(people, return_inverse=True)[1], self.metric
        if metric == "auto" and features.dtype.kind in "iu":
            metric = metric_of_integers(features, owners)
        self.regions_, self.metric_ = resolve(features, self.regions, metric)
        self.seed_ = _seed(self.random_state)
        self.ensemble_: Ensemble | None = None
        self._set_gallery(features.copy(), people.copy())
        rows, some = training_part(owners, np.arange(len(owners)), self.training, self.seed_)
        table = self._galleries.pair(features[rows], sample_keys(features[rows]), some)
        if len(trainable(table, own := np.searchsorted(some, owners[rows]))):
            settings = (self.statistics, self.gamma, self.C, self.seed_, self.n_jobs, self.training)
            self.ensemble_ = fit_ensemble(table, own, *settings)
            self._fit_for_sole_photos()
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
        best = np.concatenate([self._margins(table).argmax(-1) for table in self._tables(X)])
        for row, key in enumerate(sample_keys(validate_data(self, X, reset=False))):
            if (holder := self._galleries.sole_holder(key)) is not None:
                best[row] = holder
        return self.classes_[best]

    def match(self, X: Any) -> np.ndarray:
        """`[N, people]`: whether the majority of the SVMs calls each pair a match."""
        tables = list(self._tables(X))
        if self.ensemble_ is None:
            raise ValueError("no SVM was trained: fit on people who have two photos each")
        votes = np.concatenate([self.ensemble_.vote(table)[1] for table in tables])
        if self._for_sole_photos:
            sole = self._galleries.sizes == 1
            votes[:, sole] = np.concatenate(
                [self._for_sole_photos.vote(table[:, sole])[1] for table in tables]
            )
        return votes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. It holds the enrolled features, which are biometric data."""
        check_is_fitted(self)
        params = self.get_params() | {"random_state": self.seed_}
        arrays = {"features": self.features_, "people": np.array(self.people_.tolist())}
        svms = self.ensemble_.to_arrays() if self.ensemble_ else {}
        _FILE.save(path, _Header(params, self.regions_, self.metric_), arrays | svms)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with _FILE.opened(path) as (header, arrays):
            model, features = cls(**header.params), arrays["features"]
            model.regions_, model.metric_ = header.regions, header.metric
            model.seed_ = _seed(model.random_state)
            model.n_features_in_ = features.shape[1]
            require(arrays["people"].shape == (len(features),) and np.isfinite(features).all())
            has_svms = arrays.keys() - {"features", "people"}
            model.ensemble_ = Ensemble.from_arrays(arrays) if has_svms else None
            require(not model.ensemble_ or model.ensemble_.fits(model.regions_))
            model._set_gallery(features, arrays["people"])
            model.predict(features[:1])
        return model

    def _set_gallery(self, features: np.ndarray, people: np.ndarray) -> None:
        self.features_, self.people_ = features, people
        self.classes_, owners = np.unique(people, return_inverse=True)
        self._galleries = Galleries(
            features, owners, sample_keys(features), self.regions_, self.metric_, self.seed_
        )
        self._fit_for_sole_photos()

    def _fit_for_sole_photos(self) -> None:
        """The paper's statistic is 0 for any one photo, so those get SVMs on the plain distance."""
        self._for_sole_photos: Ensemble | None = None
        if self.ensemble_ and self.ensemble_.statistics == "paper" and 1 in self._galleries.sizes:
            rows = some_people(np.searchsorted(self.classes_, self.people_))
            features, keys = self.features_[rows], sample_keys(self.features_[rows])
            owners = np.unique(self.people_[rows], return_inverse=True)[1]
            table = Galleries(features, owners, keys, self.regions_, self.metric_).pair(
                features, keys
            )
            self._for_sole_photos = fit_ensemble(table, owners, "min", self.ensemble_.gamma, self.C)

    def _tables(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        features = validate_data(self, X, reset=False)
        return self._galleries.blocks(features, sample_keys(features))

    def _margins(self, table: np.ndarray) -> np.ndarray:
        if self.ensemble_ is None:
            return nearest_neighbour_scores(table)
        margins = self.ensemble_.margins(table, working_type(self.features_))
        if self._for_sole_photos:
            sole = self._galleries.sizes == 1
            margins[:, sole] = self._for_sole_photos.margins(
                table[:, sole], working_type(self.features_)
            )
        return margins


def _seed(state: Any) -> int:
    """The galleries need one number for as long as the model lives."""
    generator = check_random_state(state)
    return int(state if isinstance(state, numbers.Integral) else generator.randint(2**31))
