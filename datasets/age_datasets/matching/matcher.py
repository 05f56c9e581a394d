"""Enrolling and identifying, for any model that compares faces."""

import abc
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from age_datasets.errors import InputError
from age_datasets.faces import Faces
from age_datasets.matching.enrolment import People
from age_datasets.matching.gallery import Gallery
from age_datasets.matching.gallery_file import is_gallery
from age_datasets.matching.matches import Identification
from age_datasets.matching.search_threshold import SearchThreshold
from age_datasets.matching.thresholds import Threshold
from age_datasets.options import Framing
from age_datasets.photos.probes import Photos, Probe, answered


class Search(NamedTuple):
    """Each takes rows of features, and gives for each a score of every person in one gallery.

    Attributes:
        of_strangers: For enrolled photos, as if they were new.
        of_probes: For the faces to be identified.
    """

    of_strangers: Callable[[np.ndarray], np.ndarray]
    of_probes: Callable[[np.ndarray, SearchThreshold], Iterator[np.ndarray]]


class Matcher(abc.ABC):
    """An `IdentityModel` or a `FaceMatcher`.

    Attributes:
        saturates: Its scores level off among close matches, as an SVM's margins do.
    """

    framing: Framing | None
    saturates: ClassVar[bool] = False

    def enrol(
        self,
        source: People | Gallery | Any = None,
        *,
        person: str | None = None,
        person_column: str | None = None,
        aligned: bool = False,
    ) -> Gallery:
        """Open a saved gallery, or start one with all that `Gallery.add` takes.

        Returns:
            The gallery, which is empty without a source.
        """
        if person is None and is_gallery(source):
            return Gallery.open(self, source)  # type: ignore[arg-type]
        if source is None:
            return Gallery(self)
        return Gallery(self).add(
            source, person=person, person_column=person_column, aligned=aligned
        )

    def identify(
        self,
        photos: Photos,
        gallery: People | Gallery,
        *,
        top: int = 5,
        aligned: bool = False,
        every_face: bool = True,
        false_accept_rate: float | None = None,
        person_column: str | None = None,
    ) -> list[Identification]:
        """For each face, the gallery's `top` best-matching people.

        Args:
            gallery: One from `enrol`, its file, or any source that `enrol` takes.
            aligned: `photos` are already crops in the model's framing.
            false_accept_rate: How often a search may name a stranger. None takes the model's.

        Returns:
            One answer per face, or one error for the photo.
        """
        options = aligned, every_face, false_accept_rate, person_column
        return list(self.identify_lazily(photos, gallery, top, *options))

    def identify_lazily(
        self,
        photos: Photos,
        gallery: People | Gallery,
        top: int = 5,
        aligned: bool = False,
        every_face: bool = True,
        false_accept_rate: float | None = None,
        person_column: str | None = None,
    ) -> Iterator[Identification]:
        """`identify`'s answers as they come, in memory that does not grow with the photos."""
        if top < 1:
            raise InputError(f"`top` must be at least 1, not {top}")
        Threshold.check_rate(false_accept_rate)
        people, sizes, search, strangers = self._as_gallery(gallery, person_column).index()
        pair = self.threshold_for(sizes).at_rate(false_accept_rate)
        threshold = SearchThreshold(pair, strangers, sizes, self.saturates)
        scored = answered(
            self.probes(photos, aligned, every_face),
            lambda crops: search.of_probes(self.features_of(crops), threshold),
        )
        return (
            Identification(probe.file, error=probe.error, box=probe.box)
            if scores is None
            else Identification.of(probe, people, scores, threshold(scores), top)
            for probe, scores in scored
        )

    def _as_gallery(self, gallery: People | Gallery, person_column: str | None) -> Gallery:
        if isinstance(gallery, Gallery):
            gallery.require_model(self)
            return gallery
        if self.framing and isinstance(gallery, str | os.PathLike) and not is_gallery(gallery):
            return Gallery.mirroring(self, gallery, person_column)
        return self.enrol(gallery, person_column=person_column)

    @property
    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Of all that decides its scores, and not of its thresholds. Galleries store it, so it
        must stay the same in every release."""

    @abc.abstractmethod
    def probes(self, photos: Any, aligned: bool, every_face: bool) -> Iterable[Probe]:
        """The faces in these photos, as `features_of` takes them."""

    @abc.abstractmethod
    def features_of(self, crops: np.ndarray) -> np.ndarray:
        """What a gallery keeps of each."""

    @abc.abstractmethod
    def features_in(self, faces: Faces, rows: np.ndarray) -> np.ndarray:
        """The same for some of a set's rows."""

    @abc.abstractmethod
    def search_of(self, features: np.ndarray, sizes: np.ndarray) -> Search:
        """For a gallery whose rows are in runs of `sizes`, one for each person."""

    @abc.abstractmethod
    def threshold_for(self, sizes: np.ndarray) -> Threshold:
        """That of one face against one person of such a gallery."""
