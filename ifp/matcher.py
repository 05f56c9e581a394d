"""IFP on ordinary photos: the model that `ordcon verify` and `ordcon identify` accept."""

import dataclasses
import functools
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from age_datasets import Faces, Framing, InputError
from age_datasets.errors import require
from age_datasets.matching.matcher import Matcher, Search
from age_datasets.matching.matches import Verification, faces_to_verify
from age_datasets.matching.search_threshold import SearchThreshold
from age_datasets.matching.thresholds import (
    Impostors,
    Threshold,
    calibrate,
    calibration_folds,
    informative_pairs,
    require_measurable,
    require_sample,
)
from age_datasets.metrics.recognition import row_blocks
from age_datasets.options import Detectors
from age_datasets.photos.probes import Photo, Photos, Probe, find_probes
from age_datasets.results import Json
from age_datasets.storage.formats import Format
from age_datasets.storage.records import array_checksums, checksum
from ifp.ensemble import Ensemble
from ifp.evaluation import fit_on, owners_of, pair_table
from ifp.pairing import Galleries, PairTable, sample_keys
from ifp.regions import REGIONS
from ifp.settings import EXTRACTORS, Settings
from ifp.storage import ModelFile

_MOST_CALIBRATION_IMAGES = 400
_CLEAR_MARGIN = 1.0
_UNSEEN = "0"  # the key of a probe from which no gallery is shielded


@dataclasses.dataclass(frozen=True)
class _Tail:
    caution: float
    spread: float | None


@dataclasses.dataclass(frozen=True)
class _Header:
    settings: Settings
    preprocessing: Framing
    thresholds: tuple[float, float]
    tails: tuple[_Tail | None, _Tail | None] = (None, None)
    measured: Json | None = None


_FILE = ModelFile("FaceMatcher", Format(_Header))


@dataclasses.dataclass(frozen=True, eq=False)
class FaceMatcher(Matcher):
    """Trained SVMs, and the margins that impostors exceed at the settings' false-accept rate.

    It holds no face and no face's features. A single photo and a person's several photos give
    different margins, so each has its own threshold. `measured` is the method's score on held-out
    people, where that was taken.
    """

    settings: Settings
    framing: Framing
    ensemble: Ensemble
    for_photo: Threshold
    for_person: Threshold
    measured: Json | None = None

    saturates = True

    @classmethod
    def fit(cls, faces: Faces, settings: Settings) -> "FaceMatcher":
        """Train on everybody. The thresholds are cross-fitted: on SVMs that never saw the probe."""
        settings.check()
        if settings.features == "embeddings":
            raise InputError("a saved matcher reads photos: for embeddings use IFPClassifier.save")
        features, owners = settings.extract(faces), owners_of(faces)
        table = pair_table(faces, features, settings)
        ensemble = fit_on(np.arange(len(faces)), table, owners, settings)

        chosen: dict[str, Any] = {"statistics": ensemble.statistics, "gamma": ensemble.gamma}
        sample, parts = _Sample(faces, settings, features, table), []
        for held in calibration_folds(owners, settings.seed):
            fixed = dataclasses.replace(settings, **chosen)
            parts.append(
                sample.impostors(fit_on(np.flatnonzero(~held), table, owners, fixed), held)
            )
        rate = settings.false_accept_rate
        require_measurable(rate, informative_pairs(owners[sample.photos]) if parts else 0)
        photo, person = (calibrate(Impostors.joined(own), rate) for own in zip(*parts, strict=True))
        return cls(settings, faces.framing, ensemble, photo, person)

    def calibrated(
        self, faces: Faces, false_accept_rate: float | None = None
    ) -> tuple["FaceMatcher", Impostors]:
        """The same SVMs, with thresholds from people whom they were not trained on.

        Returns:
            That matcher, and the margins of those people's photos against each other.
        """
        Threshold.check_rate(false_accept_rate)
        rate = false_accept_rate or self.settings.false_accept_rate
        settings = dataclasses.replace(self.settings, false_accept_rate=rate)
        faces = faces.framed(self.framing)
        require_sample(owners_of(faces), rate)
        features = settings.extract(faces)
        table = pair_table(faces, features, settings)
        sample = _Sample(faces, settings, features, table)
        by_photo, by_person = sample.impostors(self.ensemble, np.ones(len(faces), bool))
        require_measurable(rate, informative_pairs(owners_of(faces)[sample.photos]))
        if rate * len(by_person.scores) < 1:
            raise InputError("IFP compares a face with a person's photos: give several of each")
        photo, person = (calibrate(impostors, rate) for impostors in (by_photo, by_person))
        fitted = dataclasses.replace(self, settings=settings, for_photo=photo, for_person=person)
        return fitted, by_photo

    def found_by(self, landmarks: Detectors) -> "FaceMatcher":
        """The same model, with another detector to find the faces in photos."""
        return dataclasses.replace(self, framing=self.framing.found_by(landmarks))

    def verify(
        self,
        first: Photo,
        second: Photo,
        *,
        aligned: bool = False,
        false_accept_rate: float | None = None,
    ) -> Verification:
        """Do the dominant faces of two photos show one person?"""
        self._require_single_photos()
        threshold = self.for_photo.at_rate(false_accept_rate)
        crops, found = faces_to_verify(first, second, self.framing, aligned)
        probe, photo = np.split(self.features_of(crops), 2)
        score = float(self.ensemble.margins(_single_photo_table(probe, photo, self.settings))[0, 0])
        if np.array_equal(probe, photo):
            score = self._certain(score, threshold.score)
        return Verification.of(score, threshold, found)

    @functools.cached_property
    def fingerprint(self) -> str:
        svms, settings = self.ensemble, self.settings
        arrays = [svms.centre, svms.scale, svms.vectors, svms.intercepts]
        method = [settings.features, settings.metric, svms.statistics, float(svms.gamma)]
        return checksum([self.framing.marks, method, array_checksums(arrays)])

    def probes(self, photos: Photos, aligned: bool, every_face: bool) -> Iterator[Probe]:
        return find_probes(photos, self.framing, aligned=aligned, every_face=every_face)

    def features_of(self, crops: np.ndarray) -> np.ndarray:
        return EXTRACTORS[self.settings.features]().transform(crops)

    def features_in(self, faces: Faces, rows: np.ndarray) -> np.ndarray:
        return self.settings.extract(faces.framed(self.framing))[rows]

    def search_of(self, features: np.ndarray, sizes: np.ndarray) -> Search:
        """A photo never meets its own copy, unless that is all there is of somebody."""
        if 1 in sizes:
            self._require_single_photos()
        owners, geometry = np.repeat(np.arange(len(sizes)), sizes), self.settings.geometry(features)
        galleries = Galleries(
            features, owners, sample_keys(features), *geometry, self.settings.seed
        )

        def as_strangers(probes: np.ndarray) -> np.ndarray:
            tables = galleries.blocks(probes, [_UNSEEN] * len(probes))
            return np.concatenate([self.ensemble.margins(table) for table in tables])

        def each(probes: np.ndarray, threshold: SearchThreshold) -> Iterator[np.ndarray]:
            for probe, key in zip(probes[:, None], sample_keys(probes), strict=True):
                if (holder := galleries.sole_holder(key)) is None:
                    (margins,) = self.ensemble.margins(galleries.pair(probe, [key]))
                else:
                    (margins,) = as_strangers(probe)
                    margins[holder] = self._certain(margins[holder], threshold(margins)[holder])
                yield margins

        return Search(as_strangers, each)

    def threshold_for(self, sizes: np.ndarray) -> Threshold:
        return self.for_photo if (sizes == 1).all() else self.for_person

    def save(self, path: str | os.PathLike[str]) -> None:
        photo, person = self.for_photo, self.for_person
        tails = _Tail(photo.caution, photo.spread), _Tail(person.caution, person.spread)
        header = _Header(
            self.settings, self.framing, (photo.score, person.score), tails, self.measured
        )
        _FILE.save(path, header, self.ensemble.to_arrays())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "FaceMatcher":
        with _FILE.opened(path) as (header, arrays):
            settings, ensemble = header.settings, Ensemble.from_arrays(arrays)
            photo, person = (
                Threshold(score, settings.false_accept_rate, **vars(tail) if tail else {})
                for score, tail in zip(header.thresholds, header.tails, strict=True)
            )
            require(ensemble.fits(1 if settings.features == "dlib" else len(REGIONS)))
            require(settings.features in EXTRACTORS and settings.seed >= 0)
            return cls(settings, header.preprocessing, ensemble, photo, person, header.measured)

    def _certain(self, margin: float, threshold: float) -> float:
        """The score of a photo against itself. A distance of 0 lies so far from all training pairs
        that the kernels have faded, and the SVMs say nothing."""
        return max(margin, threshold + _CLEAR_MARGIN)

    def _require_single_photos(self) -> None:
        if self.ensemble.statistics == "paper":
            raise InputError(
                "the paper's statistic is 0 for any single photo: "
                'save a model with `statistics="min"`'
            )


@dataclasses.dataclass(frozen=True)
class _Sample:
    """A set on which thresholds are measured, with its `pair_table`."""

    faces: Faces
    settings: Settings
    features: np.ndarray
    table: PairTable

    @functools.cached_property
    def shuffled(self) -> np.ndarray:
        return np.random.default_rng(self.settings.seed).permutation(len(self.faces))

    @property
    def photos(self) -> np.ndarray:
        return self.shuffled[:_MOST_CALIBRATION_IMAGES]

    def impostors(self, svms: Ensemble, is_new: np.ndarray) -> tuple[Impostors, Impostors]:
        """Of the rows that are new to these SVMs: against single photos, and against people."""
        owners, digests, photos = owners_of(self.faces), self.faces.digests, self.photos
        probes = self.shuffled[is_new[self.shuffled]][:_MOST_CALIBRATION_IMAGES]
        pairs = _single_photo_table(self.features[probes], self.features[photos], self.settings)
        margins, everybody = svms.margins(pairs), np.arange(self.table.shape[1])
        margins[digests[probes, None] == digests[photos]] = np.nan
        blocks = row_blocks(len(probes), math.prod(self.table.shape[1:]))
        by_person = np.concatenate([svms.margins(self.table[probes[block]]) for block in blocks])
        return (
            Impostors.among(margins, owners[probes], owners[photos]),
            Impostors.among(by_person, owners[probes], everybody),
        )


def _single_photo_table(probes: np.ndarray, photos: np.ndarray, settings: Settings) -> np.ndarray:
    """Each photo is a gallery of its own, and stays in it even if it is the probe."""
    galleries = Galleries(
        photos, np.arange(len(photos)), [""] * len(photos), *settings.geometry(photos)
    )
    return galleries.pair(probes, sample_keys(probes))
