"""Training an experiment's arms. Every run is an ordinary one, so all of it resumes."""

import contextlib
import dataclasses
import functools
import os
from collections import Counter
from typing import Any, NamedTuple

from etils import epath

from age_datasets import InputError
from age_datasets.errors import Damaged
from age_datasets.progress import Progress
from age_datasets.storage.files import as_path
from age_datasets.storage.records import read_json, write_json
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.evaluate import unseen_part
from ordcon_jax.evaluation.fold import train
from ordcon_jax.evaluation.results import Result, read_result, score_split
from ordcon_jax.evaluation.scorer import Scores, pool
from ordcon_jax.evaluation.scoring import Context
from ordcon_jax.evaluation.splits import Folds
from ordcon_jax.experiments.catalogue import EXPERIMENTS, Settings
from ordcon_jax.experiments.comparison import Comparison, compare
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.training.config import Config, PresetName
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.optimizers import peak_rate
from ordcon_jax.training.presets import Recipe, changed, make_config, resolve
from ordcon_jax.training.tasks import TASKS

_RESULT_FILE = "result.json"
_MOST_SEEDS = 1000
_TUNING_FACTORS = (1, 1 / 3, 3)


def run_experiment(
    name: str,
    data: Data,
    out: str | os.PathLike[str],
    other: Data | None = None,
    *,
    preset: PresetName | None = None,
    seeds: int | None = None,
    **overrides: Any,
) -> Comparison:
    """Train what is missing below `out/name`, and compare the arms on `data`.

    Args:
        other: The set that `cross-dataset` trains on.
        overrides: Settings, for all arms alike.
    """
    if name not in EXPERIMENTS:
        raise InputError(f"there is no experiment {name}: choose from {', '.join(EXPERIMENTS)}")
    experiment, folder = EXPERIMENTS[name], as_path(out) / name
    _check_request(name, other, seeds, overrides)
    _refuse_other_contents(name, folder)
    if experiment.parent and not overrides.get("init_from"):
        parent = Run(as_path(out) / experiment.parent)
        if not parent.result_file.exists():
            raise InputError(
                f"{name} starts from {parent.folder}: run that experiment, or give `init_from`"
            )
        overrides["init_from"] = str(parent.folder)
    is_usual = (preset or "small", (other or data).situation.inputs) == ("small", "images")
    shared = experiment.shared | (experiment.on_photos if is_usual else {})
    configs = {
        arm: make_config(preset, **(shared | overrides | own))
        for arm, own in experiment.arms.items()
    }
    begun = hosts.on_leader(lambda: (run := _first_run(folder)) and str(run.folder))
    record = Run(begun).record_if_any() if begun else None
    stored = record.data if record else None
    if other:
        result = _train_elsewhere(configs, data, other.as_stored(stored), folder)
    else:
        seeds = seeds or experiment.seeds
        result = _train_folds(configs, data.as_stored(stored), folder, seeds, experiment.tuned)
    result = dataclasses.replace(result, experiment=name)

    def store() -> None:
        _refuse_other_contents(name, folder)  # hours may have passed
        write_json(folder / _RESULT_FILE, result)

    hosts.on_leader(store)
    return result


def _check_request(name: str, other: Data | None, seeds: int | None, overrides: Settings) -> None:
    experiment = EXPERIMENTS[name]
    if bool(other) != experiment.elsewhere:
        cure = "drop `other`" if other else "give a larger set to train on with `other`"
        raise InputError(f"{name} takes {'one data set' if other else 'two data sets'}: {cure}")
    if seeds is not None and (not 1 <= seeds <= _MOST_SEEDS or experiment.elsewhere):
        raise InputError(
            f"`seeds` must be from 1 to {_MOST_SEEDS}, and cross-dataset takes only `seed`"
        )
    varied = {"fold"}.union(*experiment.arms.values())
    if fixed := sorted(varied & overrides.keys()):
        raise InputError(f"{name} sets `{fixed[0]}` itself: drop it, or use ordcon train")


def _refuse_other_contents(name: str, folder: epath.Path) -> None:
    result = folder / _RESULT_FILE
    is_own = not result.exists()
    with contextlib.suppress(Damaged):
        is_own = is_own or read_json(result).get("experiment") == name
    if not is_own or Run(folder).record_file.exists() or (folder.exists() and not folder.is_dir()):
        raise InputError(
            f"{folder} holds something other than this experiment, or its {_RESULT_FILE} is "
            "damaged: move that away, or choose another `out`"
        )


def _first_run(folder: epath.Path) -> Run | None:
    if Run(folder).record_file.exists():
        return Run(folder)
    inside = (path for path in folder.iterdir() if path.is_dir()) if folder.is_dir() else ()
    return next(filter(None, map(_first_run, inside)), None)


def _train_elsewhere(
    configs: dict[str, Config], data: Data, other: Data, folder: epath.Path
) -> Comparison:
    if data.faces.fingerprints["images"] == other.faces.fingerprints["images"]:
        raise InputError("`data` and `other` hold the same images: give two sets")
    data.faces.require_no_doubt()
    at_home, away = {}, {}
    for arm, config in configs.items():
        run = Run(folder / arm)
        at_home_result = train(other, config, run.folder)
        at_home[arm] = [read_result(run)[1]]
        model = read_bundle(run.folder)
        faces = data.framed(model.framing).faces if model.framing else data.faces
        away_result, scores = score_split(model, faces, unseen_part(faces, model))
        away[arm] = [scores]
    own = compare(at_home, other.faces, at_home_result)
    return dataclasses.replace(compare(away, data.faces, away_result), other=own)


def _train_folds(
    configs: dict[str, Config], data: Data, folder: epath.Path, seeds: int, tuned: bool
) -> Comparison:
    begun = Run(hosts.on_leader(lambda: str((_first_run(folder) or Run(folder)).folder)))
    first = resolve(
        next(iter(configs.values())), data.situation, begun.settings_if_any(Config, "train")
    )
    folds, arms = len(Folds(data, first.config.splitting, begun).protocol), {}
    with Progress("Folds", folds * len(configs), shown=hosts.is_leader()) as progress:
        for name, config in configs.items():
            options = candidates(resolve(config, data.situation)) if tuned else {"": {}}
            arms[name] = _train_arm(config, options, data, folder / name, folds, seeds, progress)
    scores, like = {name: arm.scores for name, arm in arms.items()}, next(iter(arms.values())).like
    chosen = {name: arm.choices for name, arm in arms.items()} if tuned else None
    return dataclasses.replace(compare(scores, data.faces, like), chosen=chosen)


def candidates(recipe: Recipe) -> dict[str, Settings]:
    """Three settings for any objective: of its temperature or, if it has a head, of its rate."""
    config, objective = recipe.config, recipe.objective
    if objective.head:
        field, usual = "learning_rate", peak_rate(config.pretraining, config.pretraining.batch_size)
    else:
        field, usual = "temperature", config.loss.temperature or objective.temperature
    values = (float(f"{usual * factor:.2g}") for factor in _TUNING_FACTORS)
    return {f"{field}-{value:g}".replace("_", "-"): {field: value} for value in values}


class _Arm(NamedTuple):
    """Each seed's pooled scores, how many folds chose each option, and the first seed's caveats."""

    scores: list[Scores]
    choices: dict[str, int]
    like: Result


def _train_arm(
    config: Config,
    options: dict[str, Settings],
    data: Data,
    folder: epath.Path,
    folds: int,
    seeds: int,
    progress: Progress,
) -> _Arm:
    """The first seed chooses among the options."""

    @functools.cache
    def run(option: str, fold: int, later: int) -> tuple[Result, Scores]:
        seed = config.splitting.seed + later
        path = Run(folder / option / f"seed-{seed}" / f"fold-{fold}")
        own = changed(config, fold=fold, seed=seed, **options[option])
        return train(data, own, path.folder), read_result(path)[1]

    def error(fold: int, option: str) -> float:
        result = run(option, fold, 0)[0]
        return TASKS[result.task].error(result["validation"])

    chosen, by_fold = [], []
    for fold in range(folds):
        chosen.append(min(options, key=functools.partial(error, fold)))
        by_fold.append([run(chosen[-1], fold, seed) for seed in range(seeds)])
        progress.update()
    pooled = [pool([scores for _, scores in runs]) for runs in zip(*by_fold, strict=True)]
    results = [runs[0][0] for runs in by_fold]
    context = Context.pooled([result.context for result in results])
    return _Arm(pooled, dict(Counter(chosen)), dataclasses.replace(results[0], context=context))
