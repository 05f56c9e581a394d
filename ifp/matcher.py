"""IFP on ordinary photos: the model that `ordcon verify` and `ordcon identify` accept."""

import dataclasses
import os
from typing import Any

import numpy as np

from age_datasets import Faces, Framing, InputError
from age_datasets.matches import Gallery, Identification, Verification, identify_each, open_gallery
from age_datasets.probes import Photo, Photos, find_probes, require_crops
from age_datasets.protocols import Protocol
from age_datasets.recognition import accept_threshold
from ifp import storage
from ifp.ensemble import Ensemble
from ifp.evaluation import fit_on, owners_of, pair_table
from ifp.pairing import Galleries, sample_keys
from ifp.settings import EXTRACTORS, Settings

FALSE_ACCEPT_RATE = 0.01
_MOST_CALIBRATION_IMAGES = 300


@dataclasses.dataclass(frozen=True, eq=False)
class FaceMatcher:
    """Trained SVMs, and the margins that validation people's impostors exceed once in a hundred.

    It holds no face and no face's features. A single photo and a person's several photos give
    different margins, so each has its own threshold. `measured` is the method's score on held-out
    people, where that was taken.
    """

    settings: Settings
    framing: Framing
    ensemble: Ensemble
    photo_threshold: float
    person_threshold: float
    measured: dict[str, Any] | None = None

    @classmethod
    def fit(cls, faces: Faces, settings: Settings) -> "FaceMatcher":
        if settings.features == "embeddings":
            raise InputError("a saved matcher reads photos: for embeddings use IFPClassifier.save")
        features, owners = settings.extract(faces), owners_of(faces)
        split = Protocol(faces, "all", seed=settings.seed)[0]
        table = pair_table(faces, features, *settings.geometry(features), settings.seed)
        ensemble = fit_on(split.train, table, owners, settings)

        held = np.random.default_rng(settings.seed).permutation(split.validation)
        held = held[:_MOST_CALIBRATION_IMAGES]
        people = np.unique(owners[held])
        by_person = ensemble.margins(table[np.ix_(held, people)])[owners[held, None] != people]
        by_photo = ensemble.margins(_single_photo_table(features[held], features[held], settings))
        impostors = [
            by_photo[owners[held, None] != owners[held]],
            by_person[np.isfinite(by_person)],
        ]
        if not all(map(len, impostors)):
            raise InputError("too few people are left to calibrate a threshold: add people")
        photo, person = (accept_threshold(scores, FALSE_ACCEPT_RATE) for scores in impostors)
        return cls(settings, faces.framing, ensemble, photo, person)

    def verify(self, first: Photo, second: Photo, *, aligned: bool = False) -> Verification:
        """Do the dominant faces of two photos show one person?"""
        if self.ensemble.statistics == "paper":
            raise InputError(
                "the paper's statistic is 0 for any single photo: "
                "save a model with --statistics min"
            )
        crops = require_crops([first, second], self.framing, aligned=aligned)
        if len(crops) != 2:
            raise InputError("verify compares two photos: give one file on each side")
        probe, photo = np.split(self._extract(crops), 2)
        score = float(self.ensemble.margins(_single_photo_table(probe, photo, self.settings))[0, 0])
        threshold = self.photo_threshold
        return Verification(score, score > threshold, threshold, FALSE_ACCEPT_RATE)

    def identify(
        self, photos: Photos, gallery: Gallery, *, top: int = 5, aligned: bool = False
    ) -> list[Identification]:
        """For each photo, the gallery's best-matching people. A photo never meets its own copy."""
        faces = open_gallery(gallery, self.framing)
        features = self.settings.extract(faces)
        people, owners = np.unique(faces.people, return_inverse=True)
        geometry = self.settings.geometry(features)
        galleries = Galleries(
            features, owners, sample_keys(features), *geometry, self.settings.seed
        )

        def score(crop: np.ndarray) -> np.ndarray:
            probe = self._extract(crop[None])
            return self.ensemble.margins(galleries.pair(probe, sample_keys(probe)))[0]

        threshold = self.photo_threshold if len(people) == len(faces) else self.person_threshold
        probes = find_probes(photos, self.framing, aligned=aligned)
        return identify_each(probes, score, people, threshold, top)

    def save(self, path: str | os.PathLike[str]) -> None:
        header = {
            "settings": dataclasses.asdict(self.settings),
            "preprocessing": dataclasses.asdict(self.framing),
            "thresholds": [self.photo_threshold, self.person_threshold],
            "measured": self.measured,
        }
        storage.save(path, "FaceMatcher", header, self.ensemble.to_arrays())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "FaceMatcher":
        header, arrays = storage.load(path, "FaceMatcher")
        settings, framing = Settings(**header["settings"]), Framing(**header["preprocessing"])
        ensemble, (photo, person) = Ensemble.from_arrays(arrays), header["thresholds"]
        return cls(settings, framing, ensemble, photo, person, header.get("measured"))

    def _extract(self, crops: np.ndarray) -> np.ndarray:
        return EXTRACTORS[self.settings.features]().transform(crops)


def _single_photo_table(probes: np.ndarray, photos: np.ndarray, settings: Settings) -> np.ndarray:
    """Each photo is a gallery of its own, and stays in it even if it is the probe."""
    galleries = Galleries(
        photos, np.arange(len(photos)), [""] * len(photos), *settings.geometry(photos)
    )
    return galleries.pair(probes, sample_keys(probes))
