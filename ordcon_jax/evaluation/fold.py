"""The trainer's front for sources: train one fold, score it on the held-out rows, and store it."""

import dataclasses
import os

import numpy as np

from age_datasets import Faces
from age_datasets.errors import Damaged
from age_datasets.progress import log
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import Lineage
from ordcon_jax.evaluation.aged_views import ViewSource, view_source
from ordcon_jax.evaluation.ancestry import Parent, refuse_seen
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.extra import ExtraData
from ordcon_jax.evaluation.results import Result, read_result, score_split, write_result
from ordcon_jax.evaluation.splits import Folds, protocol_name, split_fingerprint, write_split
from ordcon_jax.inference.bundle import DESCRIPTION_FILE, read_bundle, write_bundle
from ordcon_jax.training.config import Config
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.checkpoints import open_checkpoints
from ordcon_jax.training.engine.run import Kind, Run, StoredData
from ordcon_jax.training.examples import AgedViews, Examples
from ordcon_jax.training.fingerprints import code_fingerprints
from ordcon_jax.training.presets import Recipe, resolve
from ordcon_jax.training.tasks import TASKS
from ordcon_jax.training.tasks.origins import beside_parent
from ordcon_jax.training.trainer import train_model


def train(data: Data, config: Config, out: str | os.PathLike[str]) -> Result:
    """Train the config's fold into the folder `out`, or resume it there.

    Returns:
        Its result on the held-out rows.
    """
    run = Run(out)
    recipe, folds = plan(data, config, run, "train")
    return train_split(folds.data, folds.split(recipe.config.splitting.fold, run), recipe, run)


def plan(
    data: Data, config: Config, run: Run, kind: Kind, images: int | None = None
) -> tuple[Recipe, Folds]:
    """With a number of `images`, the recipe is for so many, and drawn faces stand for photos."""
    stored, situation = run.settings_if_any(Config, kind), data.situation
    if images:
        inputs = "images" if situation.inputs == "drawn" else situation.inputs
        situation = situation._replace(inputs=inputs, rows=images)
    recipe = resolve(config, beside_parent(situation, config), stored)
    folds = Folds(data, recipe.config.splitting, run)
    return recipe.split_by(folds.splitting), folds


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """All that one run learns from, checked. `data` is in the recipe's framing."""

    data: Data
    split: Split
    recipe: Recipe
    extra: ExtraData
    parent: Parent
    views: ViewSource

    @classmethod
    def open(cls, data: Data, split: Split, recipe: Recipe) -> "Fold":
        config = recipe.config
        data.faces.require_labels()
        recipe.label.check(data.faces.labels)
        if TASKS[config.task].has_identity:
            data.faces.require_people()
        data, model, generator = (
            data.framed(config.framing),
            config.network.init_from,
            config.aged.views_from,
        )
        extra = ExtraData.open(data, split, config.extra.extra_data, recipe.label)
        parent, views = Parent.read(model, data.faces), view_source(data, split, recipe)
        # A run that the first release began goes on, and its result tells what it has seen.
        if data.edition > 1:
            refuse_seen(parent.lineage, data.faces, split, f"the model in {model}", "init_from")
            refuse_seen(
                views.lineage, data.faces, split, f"the generator in {generator}", "views_from"
            )
        return cls(data, split, recipe, extra, parent, views)

    @property
    def record(self) -> StoredData:
        return self.data.record(
            split=split_fingerprint(self.split),
            views=self.views.fingerprint,
            init_from=self.parent.fingerprint,
            **code_fingerprints(self.recipe),
            **self.extra.fingerprints,
        )

    def examples(self, views: AgedViews | None) -> Examples:
        faces, inputs_in = self.data.faces, self.recipe.trunk.inputs_in
        examples = Examples(
            inputs_in(faces),
            faces.labels,
            faces.people,
            self.split.train,
            self.split.validation,
            views,
            faces.columns,
            faces.framing if faces.embeddings is None else None,
            faces.dataset,
            (faces.folder,),
        )
        return self.extra.added_to(examples, inputs_in)


def train_split(
    data: Data, split: Split, recipe: Recipe, run: Run, *, keeps_model: bool = True
) -> Result:
    config, fold = recipe.config, Fold.open(data, split, recipe)
    faces, extra, parent, views = fold.data.faces, fold.extra, fold.parent, fold.views
    with run.claimed("train", config, fold.record):
        if hosts.on_leader(lambda: _is_finished(run, keeps_model)):
            return _finished_result(run, faces)
        write_split(run, split, faces, np.union1d(split.train, split.validation))
        examples = fold.examples(views.make(run))
        model, course = train_model(recipe, examples, run, parent.model, is_new=data.edition > 1)
        own = Lineage.of(faces, split.train, split.validation)
        model = dataclasses.replace(
            model, lineage=own | extra.lineage | parent.lineage | views.lineage
        )
        measured, scores = score_split(model, faces, split)
        measured = measured.under(protocol_name(config.splitting), config.splitting.fold)
        context = dataclasses.replace(measured.context, extra_data=extra.count)
        measured = dataclasses.replace(measured, context=context)
        result = dataclasses.replace(measured, course=course)

        def store() -> None:
            if keeps_model:
                write_bundle(model.measured_as(measured.to_json()), run.model)
            write_result(run, result, scores, faces)

        hosts.on_leader(store)
        return result


def _is_finished(run: Run, keeps_model: bool) -> bool:
    """Not where there is work left, which includes making damaged files again."""
    if not run.result_file.exists() or (
        keeps_model and not (run.model / DESCRIPTION_FILE).exists()
    ):
        return False
    try:
        if keeps_model:
            read_bundle(run.folder)
        read_result(run)
    except Damaged as damage:
        if not open_checkpoints(run.checkpoints).steps():
            raise
        log.warning(f"{str(damage).rpartition(': ')[0]}; making it again from the last checkpoint")
        return False
    return True


def _finished_result(run: Run, faces: Faces) -> Result:
    result = read_result(run)[0]
    course = result.course and dataclasses.replace(
        result.course, resumed_from_step=result.course.steps
    )
    return dataclasses.replace(result, context=result.context.with_image_note(faces), course=course)
