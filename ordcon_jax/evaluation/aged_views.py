"""Which aged views an identity run gets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from age_datasets import DataOptions
from age_datasets.errors import parsing
from age_datasets.options import FirstEdition
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import Lineage
from age_datasets.sources import first_edition
from age_datasets.storage.records import read_json
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.generator import generator_task, train_generator
from ordcon_jax.synthesis.ageing import Ager
from ordcon_jax.synthesis.config import GeneratorConfig
from ordcon_jax.synthesis.task import GeneratorTask
from ordcon_jax.synthesis.views import folder_views, generated_views, real_views
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.examples import AgedViews, Repeated
from ordcon_jax.training.presets import Recipe


class ViewSource(NamedTuple):
    """Where views come from.

    Attributes:
        make: Does the slow part.
        stand_in: For a dry run: the views or, if they are slow to make, as many of any faces.
        fingerprint: With `lineage`, it covers what comes from outside the run.
        generator: The training that `make` would begin with.
    """

    make: Callable[[Run], AgedViews | None]
    stand_in: Callable[[], AgedViews | None]
    fingerprint: str = ""
    lineage: Lineage = Lineage()
    generator: Callable[[Run], GeneratorTask | None] = lambda _: None

    @classmethod
    def quick(cls, make: Callable[[], AgedViews | None], fingerprint: str = "") -> "ViewSource":
        return cls(lambda _: make(), make, fingerprint)


def view_source(data: Data, split: Split, recipe: Recipe) -> ViewSource:
    faces, train, config = data.faces, split.train, recipe.config
    kind, origin = config.aged.views, config.aged.views_from
    if kind == "none":
        return ViewSource.quick(lambda: None)
    if kind == "real":
        return ViewSource.quick(lambda: real_views(faces, train, recipe))
    if origin and kind == "folder":
        reading = FirstEdition if data.edition == 1 else DataOptions
        views = (
            Data.open(origin, reading("photos", faces.framing.landmarks))
            .framed(faces.framing)
            .faces
        )
        hashes = first_edition.fingerprints(views) if data.edition == 1 else views.fingerprints
        fingerprint = hashes["images"] + hashes["files"]
        return ViewSource.quick(lambda: folder_views(views, faces, train, recipe), fingerprint)

    def stand_in() -> AgedViews:
        real = real_views(faces, train, recipe)
        rows = np.arange(real.rows.size).reshape(real.rows.shape)
        inputs: Any = Repeated(real.inputs, rows.size)
        return AgedViews(inputs, rows)

    if origin:
        ager = Ager.read(Run(origin).folder)
        lineage = ager.lineage or _lineage_from_split(Run(origin))
        return ViewSource(
            lambda _: generated_views(ager, faces, train, recipe),
            stand_in,
            ager.fingerprint,
            lineage,
        )

    def inside(run: Run) -> tuple[GeneratorConfig, Run]:
        inner = Run(run.folder / "generator")
        stored = inner.settings_if_any(GeneratorConfig, "synthesize")
        return GeneratorConfig.beside(config, stored), inner

    return ViewSource(
        lambda run: generated_views(
            train_generator(data, split, *inside(run)), faces, train, recipe
        ),
        stand_in,
        generator=lambda run: generator_task(data, split, inside(run)[0])[0],
    )


def _lineage_from_split(run: Run) -> Lineage:
    saved = read_json(run.split_file)
    with parsing(run.split_file):
        return Lineage.of_split_file(saved, complete=True)
