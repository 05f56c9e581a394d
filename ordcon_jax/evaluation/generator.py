"""Training a generator on a fold, and measuring whether it moves age and keeps the person."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, Literal

import numpy as np

from age_datasets import Faces, InputError
from age_datasets.metrics.recognition import Search, rank_accuracy
from age_datasets.photos.descriptors import describe, stored_descriptors
from age_datasets.protocols import Split
from age_datasets.protocols.lineage import Lineage
from age_datasets.protocols.split import NO_ROWS
from age_datasets.results import Record
from age_datasets.storage.files import write_whole
from age_datasets.storage.records import write_json
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.extra import ExtraData
from ordcon_jax.evaluation.splits import Folds, split_fingerprint, write_split
from ordcon_jax.evaluation.whitening import within_person_whitening
from ordcon_jax.labels import AGE
from ordcon_jax.synthesis.adversarial import AdversarialTask
from ordcon_jax.synthesis.ageing import Ager
from ordcon_jax.synthesis.config import GeneratorConfig, framing_of
from ordcon_jax.synthesis.guided import GuidedTask
from ordcon_jax.synthesis.task import GeneratorTask
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.loop import run_stages
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.examples import Examples

Judge = Literal["pixels", "dlib"]

_STRIPS = 6
_TARGETS_JUDGED = 3
_MOST_JUDGED = 300
_MOST_JUDGE_TRAINING = 3000


@dataclasses.dataclass(frozen=True)
class GeneratorResult(Record):
    """Of validation faces aged to random other groups, by judges that know only real faces.

    Attributes:
        age_shift: The slope of the judged change in age on the change asked for: 0 is no effect.
        real_age_shift: That slope for real faces' true ages, which is what the judge can give.
    """

    dataset: str
    synthetic: bool
    skipped: int
    judge: Judge
    images: int
    age_shift: float
    real_age_shift: float
    rank1: float | None
    real_rank1: float | None
    chance_rank1: float


def synthesize(
    data: Data, out: str | os.PathLike[str], judge: Judge = "pixels", **settings: Any
) -> GeneratorResult:
    """Train or resume a generator in `out`, and measure it on the validation people.

    Args:
        **settings: Those of `GeneratorConfig`, by their flat names.
    """
    run = Run(out)
    stored = run.settings_if_any(GeneratorConfig, "synthesize")
    config = GeneratorConfig.of(settings, stored, "critics" if data.faces.synthetic else "sface")
    folds = Folds(data, config.splitting, run)
    config = dataclasses.replace(config, splitting=folds.splitting)
    data, split = folds.data, folds.split(config.splitting.fold, run)
    with _trained(data, split, config, run) as ager:
        result = measure(ager, data.faces, split, judge)
        hosts.on_leader(lambda: write_json(run.result_file, result))
    return result


def train_generator(data: Data, split: Split, config: GeneratorConfig, run: Run) -> Ager:
    with _trained(data, split, config, run) as ager:
        return ager


def generator_task(
    data: Data, split: Split, config: GeneratorConfig
) -> tuple[GeneratorTask, Data, ExtraData]:
    """With the data that it learns from, in its guide's framing."""
    if not data.options.is_of_ages:
        raise InputError("the generator learns to change age: drop `label`")
    data.faces.require_labels()
    data.faces.require_people()
    if data.faces.embeddings is not None:
        raise InputError("a generator needs images, and this source holds embeddings")
    data = data.framed(framing_of(config.ageing.guide))
    extra = ExtraData.open(data, split, config.ageing.extra_data, AGE)
    faces = data.faces
    arrays = Examples(faces.images, faces.labels, faces.people, split.train, split.validation)
    arrays = extra.added_to(arrays, lambda others: others.images)
    kind = GuidedTask if config.ageing.guide == "sface" else AdversarialTask
    return kind(config.ageing, config.splitting.seed, arrays), data, extra


@contextlib.contextmanager
def _trained(data: Data, split: Split, config: GeneratorConfig, run: Run) -> Iterator[Ager]:
    """The run stays claimed while the generator is in use."""
    task, data, extra = generator_task(data, split, config)
    record = data.record(split=split_fingerprint(split), **extra.fingerprints)
    with run.claimed("synthesize", config, record):
        yield _train(task, data.faces, extra, split, config, run)


def _train(
    task: GeneratorTask,
    faces: Faces,
    extra: ExtraData,
    split: Split,
    config: GeneratorConfig,
    run: Run,
) -> Ager:
    write_split(run, split, faces, split.train)
    how = config.ageing
    params = run_stages(task.stages(), task.initialise, run, config.operations).variables["params"]
    ages, lineage = tuple(task.group_ages.tolist()), Lineage.of(faces, split.train, NO_ROWS)
    lineage |= extra.lineage
    ager = Ager(params["generator"], how.width, how.image_size, ages, lineage, how.guide)
    by_age = split.validation[np.argsort(faces.ages[split.validation], kind="stable")]
    shown = by_age[np.linspace(0, len(by_age) - 1, _STRIPS, dtype=int)]
    picture = ager.strips(faces.images[shown], faces.ages[shown])

    def store() -> None:
        write_whole(run.folder / "ageing.png", picture)
        ager.write(run.folder)

    hosts.on_leader(store)
    return ager


def measure(ager: Ager, faces: Faces, split: Split, judge: Judge) -> GeneratorResult:
    from sklearn.linear_model import RidgeCV  # slow to import, and every run imports this file

    faces, rng = faces.framed(framing_of(ager.guide)), np.random.default_rng(0)
    fitting = np.sort(rng.permutation(split.train)[:_MOST_JUDGE_TRAINING])
    by_person = split.validation[np.argsort(faces.people[split.validation], kind="stable")]
    rows = by_person[:_MOST_JUDGED]
    embed, known, real = _judge(judge, faces, fitting, rows)
    ages, groups = faces.ages[rows], np.array(ager.group_ages)
    own = np.abs(ages[:, None] - groups).argmin(-1)
    targets = groups[
        (own[:, None] + rng.integers(1, len(groups), (len(rows), _TARGETS_JUDGED))) % len(groups)
    ]
    aged = embed(np.concatenate([*chain(*ager.in_parts(faces, rows, ages, targets))]))

    ridge = RidgeCV(np.geomspace(1e-3, 1e4, 15)).fit(known, faces.ages[fitting])
    asked = (targets - groups[own, None]).ravel()
    moved = ridge.predict(aged) - ridge.predict(real).repeat(_TARGETS_JUDGED)
    centred = ages - ages.mean()
    whiten = within_person_whitening(known, faces.people[fitting])

    def rank1(embeddings: np.ndarray, probes: np.ndarray) -> float | None:
        """Against the validation people's other real photos; the source photo is left out."""
        return rank_accuracy(
            Search(faces, probes, rows).run(whiten(embeddings), whiten(real), [0])["gap0"]
        )

    return GeneratorResult(
        faces.dataset,
        faces.synthetic,
        len(faces.skipped),
        judge,
        len(rows),
        age_shift=float(asked @ moved / (asked @ asked)),
        real_age_shift=float(centred @ ridge.predict(real) / (centred @ centred or 1)),
        rank1=rank1(aged, rows.repeat(_TARGETS_JUDGED)),
        real_rank1=rank1(real, rows),
        chance_rank1=1 / len(np.unique(faces.people[rows])),
    )


def _judge(
    judge: Judge, faces: Faces, fitting: np.ndarray, rows: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray, np.ndarray]:
    """How to embed crops, and the embeddings of the fitting and the judged rows."""
    from sklearn.decomposition import PCA

    if judge == "dlib":
        stored = stored_descriptors(faces)
        return lambda crops: describe(crops, faces.framing), stored[fitting], stored[rows]

    def shrunk(crops: np.ndarray) -> np.ndarray:
        side = crops.shape[1] // 4
        return (
            crops.reshape(-1, side, 4, side, 4, 3).mean((2, 4), np.float32).reshape(len(crops), -1)
            / 255
        )

    pixels = shrunk(faces.images[fitting])
    pca = PCA(min(100, len(fitting) - 1), random_state=0).fit(pixels)

    def embed(crops: np.ndarray) -> np.ndarray:
        return pca.transform(shrunk(crops))

    return embed, pca.transform(pixels), embed(faces.images[rows])
