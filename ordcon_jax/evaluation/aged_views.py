"""Which aged views an identity run gets."""

from collections.abc import Callable
from typing import NamedTuple

from age_datasets import DataOptions
from age_datasets.errors import parsing
from age_datasets.options import FirstEdition
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import Lineage
from age_datasets.sources import first_edition
from age_datasets.storage.records import read_json
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.generator import train_generator
from ordcon_jax.synthesis.ageing import Ager
from ordcon_jax.synthesis.config import GeneratorConfig
from ordcon_jax.synthesis.views import folder_views, generated_views, real_views
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.examples import AgedViews
from ordcon_jax.training.presets import Recipe


class ViewSource(NamedTuple):
    """`make` does the slow part. The other two cover what comes from outside the run."""

    make: Callable[[Run], AgedViews | None]
    fingerprint: str = ""
    lineage: Lineage = Lineage()


def view_source(data: Data, split: Split, recipe: Recipe) -> ViewSource:
    faces, train, config = data.faces, split.train, recipe.config
    kind, origin = config.aged.views, config.aged.views_from
    if kind == "none":
        return ViewSource(lambda _: None)
    if kind == "real":
        return ViewSource(lambda _: real_views(faces, train, recipe))
    if origin and kind == "folder":
        reading = FirstEdition if data.edition == 1 else DataOptions
        views = (
            Data.open(origin, reading("photos", faces.framing.landmarks))
            .framed(faces.framing)
            .faces
        )
        hashes = first_edition.fingerprints(views) if data.edition == 1 else views.fingerprints
        fingerprint = hashes["images"] + hashes["files"]
        return ViewSource(lambda _: folder_views(views, faces, train, recipe), fingerprint)
    if origin:
        ager = Ager.read(Run(origin).folder)
        lineage = ager.lineage or _lineage_from_split(Run(origin))
        return ViewSource(
            lambda _: generated_views(ager, faces, train, recipe), ager.fingerprint, lineage
        )

    def with_own_generator(run: Run) -> AgedViews:
        inner = Run(run.folder / "generator")
        own = GeneratorConfig.beside(config, inner.settings_if_any(GeneratorConfig, "synthesize"))
        return generated_views(train_generator(data, split, own, inner), faces, train, recipe)

    return ViewSource(with_own_generator)


def _lineage_from_split(run: Run) -> Lineage:
    saved = read_json(run.split_file)
    with parsing(run.split_file):
        return Lineage.of_split_file(saved, complete=True)
