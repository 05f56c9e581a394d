"""Training an experiment's arms. Every run is an ordinary one, so all of it resumes."""

import dataclasses
import os
from collections import Counter
from typing import Any

from etils import epath

from age_datasets import InputError
from age_datasets.files import as_path, write_json
from age_datasets.progress import Advance, progress_bar
from ordcon_jax.evaluation import scoring
from ordcon_jax.evaluation.age_scores import Scores
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.evaluate import unseen_part
from ordcon_jax.evaluation.fold import train
from ordcon_jax.evaluation.splits import read_split
from ordcon_jax.experiments.catalogue import EXPERIMENTS, Settings, candidates
from ordcon_jax.experiments.comparison import compare
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.training import hosts
from ordcon_jax.training.config import Config, flag
from ordcon_jax.training.presets import PresetName, make_config
from ordcon_jax.training.run import Run


def run_experiment(
    name: str,
    data: Data,
    out: str | os.PathLike[str],
    other: Data | None = None,
    *,
    preset: PresetName = "small",
    seeds: int | None = None,
    **overrides: Any,
) -> dict[str, Any]:
    """Train what is missing below `out/name`, and compare the arms on `data`.

    Args:
        other: The set that `cross-dataset` trains on.
        overrides: Fields of `Config`, for all arms alike.
    """
    experiment, folder = EXPERIMENTS[name], as_path(out) / name
    _check_request(name, other, seeds, overrides)
    if experiment.parent and not overrides.get("init_from"):
        parent = Run(as_path(out) / experiment.parent)
        if not parent.result_file.exists():
            raise InputError(
                f"{name} starts from {parent.folder}: run that experiment, or give --init-from"
            )
        overrides["init_from"] = str(parent.folder)
    configs = {
        arm: make_config(preset, **(experiment.shared | overrides | own))
        for arm, own in experiment.arms.items()
    }
    if other:
        result = _train_elsewhere(configs, data, other, folder)
    else:
        result = _train_folds(configs, data, folder, seeds or experiment.seeds, experiment.tuned)
    result = {"experiment": name} | result
    hosts.on_leader(lambda: write_json(folder / "result.json", result))
    return result


def _check_request(name: str, other: Data | None, seeds: int | None, overrides: Settings) -> None:
    experiment = EXPERIMENTS[name]
    if bool(other) != experiment.elsewhere:
        cure = "drop --other" if other else "give a larger set to train on with --other"
        raise InputError(f"{name} takes {'one data set' if other else 'two data sets'}: {cure}")
    if seeds is not None and (seeds < 1 or experiment.elsewhere):
        raise InputError("--seeds must be 1 or more, and cross-dataset takes only --seed")
    varied = {"fold"}.union(*experiment.arms.values())
    if fixed := sorted(varied & overrides.keys()):
        raise InputError(f"{name} sets {flag(fixed[0])} itself: drop it, or use ordcon train")


def _train_elsewhere(
    configs: dict[str, Config], data: Data, other: Data, folder: epath.Path
) -> dict[str, Any]:
    if data.faces.fingerprints["images"] == other.faces.fingerprints["images"]:
        raise InputError("--data and --other hold the same images: give two sets")
    at_home, away = {}, {}
    for arm, config in configs.items():
        run = Run(folder / arm)
        train(other, config, run.folder)
        at_home[arm] = [scoring.read_scores(run.scores_file)]
        split = unseen_part(data.faces, read_split(run)[1])
        away[arm] = [scoring.score_split(read_bundle(run.folder), data.faces, split)[0]]
    return compare(away, data.faces) | {"seeds": 1, "other": compare(at_home, other.faces)}


def _train_folds(
    configs: dict[str, Config], data: Data, folder: epath.Path, seeds: int, tuned: bool
) -> dict[str, Any]:
    first = next(iter(configs.values()))
    folds = len(data.protocol(first))
    scores, choices = {}, {}
    with progress_bar("Folds", folds * len(configs), shown=hosts.is_leader()) as advance:
        for arm, config in configs.items():
            options = candidates(config) if tuned else {"": {}}
            scores[arm], choices[arm] = _train_arm(
                config, options, data, folder / arm, seeds, advance
            )
    result = compare(scores, data.faces) | {"protocol": first.protocol, "seeds": seeds}
    return result | {"chosen": choices} if tuned else result


def _train_arm(
    config: Config,
    options: dict[str, Settings],
    data: Data,
    folder: epath.Path,
    seeds: int,
    advance: Advance,
) -> tuple[list[Scores], dict[str, int]]:
    """Each seed's pooled scores, and how many folds chose each option. The first seed chooses."""

    def run(option: str, fold: int, seed: int) -> tuple[float, Scores]:
        own = dataclasses.replace(config, fold=fold, seed=config.seed + seed, **options[option])
        path = Run(folder / option / f"seed-{own.seed}" / f"fold-{fold}")
        validation = train(data, own, path.folder)["validation"]
        error = 1 - validation["map"] if own.task == "identity" else min(validation.values())
        return error, scoring.read_scores(path.scores_file)

    chosen, by_fold = [], []
    for fold in range(len(data.protocol(config))):
        errors = {option: run(option, fold, 0)[0] for option in options}
        chosen.append(min(errors, key=errors.__getitem__))
        by_fold.append([run(chosen[-1], fold, seed)[1] for seed in range(seeds)])
        advance()
    pooled = [scoring.pool(list(folds)) for folds in zip(*by_fold, strict=True)]
    return pooled, dict(Counter(chosen))
