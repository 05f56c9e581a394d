"""Which aged views an identity run gets, with the guard that they come from training people."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from age_datasets import DataOptions, Faces, InputError
from age_datasets.protocols import Split
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.generator import train_generator
from ordcon_jax.evaluation.splits import read_split
from ordcon_jax.synthesis.ageing import Ager
from ordcon_jax.synthesis.config import GeneratorConfig
from ordcon_jax.synthesis.views import folder_views, generated_views, real_views
from ordcon_jax.training.config import Config
from ordcon_jax.training.data import AgedViews
from ordcon_jax.training.run import Run


class ViewSource(NamedTuple):
    """`fingerprint` covers what comes from outside the run; `make` does the slow part."""

    make: Callable[[Run], AgedViews | None]
    fingerprint: str = ""


def view_source(data: Data, split: Split, config: Config) -> ViewSource:
    faces, train, origin = data.faces, split.train, config.views_from
    if config.views == "none":
        return ViewSource(lambda _: None)
    if config.views == "real":
        return ViewSource(lambda _: real_views(faces, train, config))
    if origin and config.views == "folder":
        views = Data.open(origin, DataOptions("photos", faces.framing.landmarks)).faces
        views.require_ages()
        fingerprint = views.fingerprints["images"] + views.fingerprints["files"]
        return ViewSource(lambda _: folder_views(views, faces, train, config), fingerprint)
    if origin:
        ager = _foreign_generator(Run(origin), faces, split)
        return ViewSource(lambda _: generated_views(ager, faces, train, config), ager.fingerprint)

    def with_own_generator(run: Run) -> AgedViews:
        own = train_generator(
            data, split, GeneratorConfig.beside(config), Run(run.folder / "generator")
        )
        return generated_views(own, faces, train, config)

    return ViewSource(with_own_generator)


def _foreign_generator(run: Run, faces: Faces, split: Split) -> Ager:
    ager, (_, seen) = Ager.read(run.folder), read_split(run)
    known = seen.images_in(faces) | seen.people_in(faces)
    if known[np.union1d(split.validation, split.test)].any():
        raise InputError(
            f"the generator in {run.folder} has seen people whom this run holds out: train it with "
            "the same protocol, fold, seed and validation fraction, or drop --views-from"
        )
    return ager
