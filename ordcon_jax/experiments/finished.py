"""A finished run of `train`, `crossval` or `fit`, read back to be compared or reported."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from age_datasets import Faces, InputError
from age_datasets.errors import parsing, require
from age_datasets.protocols.split import groups
from age_datasets.results import Json, as_json
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.results import Result, read_result
from ordcon_jax.evaluation.scorer import Scores
from ordcon_jax.settings import flat, flat_fields
from ordcon_jax.training.config import Config, Operations
from ordcon_jax.training.engine.run import Run


@dataclasses.dataclass(frozen=True, eq=False)
class Finished:
    """`faces` is its data, unless it is a run of `fit` or they have moved."""

    run: Run
    result: Result
    scores: Scores
    faces: Faces | None

    @classmethod
    def read(cls, run: Run, source: str | None = None) -> Self:
        """`source` is where its data lies now."""
        stored, (result, scores) = run.record().data, read_result(run)
        try:
            faces = Data.reopen(stored, source).faces if stored.source else None
        except InputError:
            if source:
                raise
            faces = None
        if faces is not None:
            result = dataclasses.replace(result, context=result.context.with_image_note(faces))
            with parsing(run.scores_file):
                labels = faces.labels[scores["rows"]]
                require(np.allclose(labels, scores.get("truth", labels), atol=1e-5))
        return cls(run, result, scores, faces)

    @functools.cached_property
    def people(self) -> np.ndarray | None:
        """A number for each scored row, which rows that are not independent share."""
        if self.faces is None:
            return self.scores.get("group")
        return groups(self.faces)[self.scores["rows"]]


def is_scored(run: Run) -> bool:
    """Only a run of `fit` may be whole without scores. For any other, their absence is damage."""
    kind = run.record().kind
    is_finished = kind != "synthesize" and run.result_file.exists()
    return is_finished and (kind != "fit" or run.scores_file.exists())


def settings_of(run: Run) -> Json:
    """All that bear on its model, by their flat names."""
    record = run.record()
    settings = {"preset": record.preset} | flat(record.data.options) | flat(run.settings(Config))
    return as_json({n: value for n, value in settings.items() if n not in flat_fields(Operations)})


def differing(settings: Sequence[Json]) -> list[str]:
    return [name for name in settings[0] if any(one[name] != settings[0][name] for one in settings)]


def common_numbering(runs: Sequence[Finished]) -> list[np.ndarray]:
    """Each run's scored rows, numbered so that one row has one number in all of them.

    Names tell rows apart where they can, since two detectors leave out different photos.
    """

    def keys(one: Finished) -> np.ndarray:
        rows, hashes = one.scores["rows"], one.run.record().data.fingerprints
        if one.faces is not None and by_name:
            return np.char.add(one.faces.files[rows], one.faces.labels[rows].astype(str))
        return np.char.add(f"{hashes.get('ages') or hashes.get('labels')} ", rows.astype(str))

    by_name = all(one.faces is not None for one in runs)
    each = [keys(one) for one in runs]
    numbers = np.unique(np.concatenate(each), return_inverse=True)[1]
    return np.split(numbers, np.cumsum([len(own) for own in each])[:-1])
