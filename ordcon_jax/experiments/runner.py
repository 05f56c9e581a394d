"""An experiment from its request to its stored result."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from etils import epath

from age_datasets import InputError
from age_datasets.errors import Damaged
from age_datasets.progress import Progress
from age_datasets.protocols.split import groups
from age_datasets.storage.files import as_path
from age_datasets.storage.records import read_json, write_json
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.evaluate import unseen_part
from ordcon_jax.evaluation.fold import plan
from ordcon_jax.evaluation.results import Result, score_split
from ordcon_jax.evaluation.scorer import Scores, pool
from ordcon_jax.evaluation.scoring import Context
from ordcon_jax.experiments.arms import TUNED, ArmPlan, Trained, candidates
from ordcon_jax.experiments.catalogue import EXPERIMENTS, Experiment, Settings, over_values
from ordcon_jax.experiments.comparison import Comparison, compare
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.training.config import PresetName
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.presets import layered, make_config, resolve

_RESULT_FILE = "result.json"
_MOST_SEEDS = 1000


def run_experiment(
    name: str,
    data: Data,
    out: str | os.PathLike[str],
    other: Data | None = None,
    *,
    preset: PresetName | None = None,
    seeds: int | None = None,
    values: Sequence[Any] = (),
    tune: bool = False,
    **overrides: Any,
) -> Comparison:
    """Train what is missing below `out/name`, and compare the arms on `data`.

    Args:
        name: A named experiment or, with `values`, any setting.
        other: A set to train on, in place of `data`.
        tune: Let validation choose among three settings of each arm.
        overrides: Settings, for all arms alike. A `fold` leaves out the other folds.
    """
    name = name.replace("_", "-")
    experiment, folder = _requested(name, values, other), as_path(out) / name
    experiment = dataclasses.replace(
        experiment,
        tuned=experiment.tuned or tune,
        seeds=experiment.seeds if seeds is None else seeds,
    )
    overrides |= {"preset": preset} if preset else {}
    _check_request(name, experiment, other, overrides)
    _refuse_other_contents(name, folder)
    if experiment.parent and not overrides.get("init_from"):
        parent = Run(as_path(out) / experiment.parent)
        if not parent.result_file.exists():
            raise InputError(
                f"{name} starts from {parent.folder}: run that experiment, or give `init_from`"
            )
        overrides["init_from"] = str(parent.folder)
    if other:
        if data.faces.fingerprints["images"] == other.faces.fingerprints["images"]:
            raise InputError("`data` and `other` hold the same images: give two sets")
        data.faces.require_no_doubt()

    record = _begun(folder).record_if_any()
    home = (other or data).as_stored(record.data if record else None)
    plans = _plans(experiment, home, folder, overrides)
    with Progress(
        "Folds", sum(len(p.folds) for p in plans.values()), shown=hosts.is_leader()
    ) as bar:
        arms = {arm: own.train(bar.update) for arm, own in plans.items()}
    withheld = next(iter(plans.values())).config.splitting.withheld_labels
    result = _compared({arm: own.scores() for arm, own in arms.items()}, home, withheld)
    if other:
        away = _compared({arm: _scored_on(data, own) for arm, own in arms.items()}, data, withheld)
        result = dataclasses.replace(away, other=result)
    result = dataclasses.replace(
        result.with_settings([own.runs[0][0] for own in arms.values()]),
        experiment=name,
        chosen={arm: own.choices for arm, own in arms.items()} if experiment.tuned else None,
    )

    def store() -> None:
        _refuse_other_contents(name, folder)  # hours may have passed
        write_json(folder / _RESULT_FILE, result)

    hosts.on_leader(store)
    return result


def _requested(name: str, values: Sequence[Any], other: Data | None) -> Experiment:
    if name not in EXPERIMENTS:
        return over_values(name.replace("-", "_"), values, bool(other))
    if values:
        raise InputError(f"{name} has its own arms: drop `values`, or name a setting")
    return EXPERIMENTS[name]


def _check_request(
    name: str, experiment: Experiment, other: Data | None, overrides: Settings
) -> None:
    if bool(other) != experiment.elsewhere:
        cure = "drop `other`" if other else "give a larger set to train on with `other`"
        raise InputError(f"{name} takes {'one data set' if other else 'two data sets'}: {cure}")
    if not 1 <= experiment.seeds <= _MOST_SEEDS:
        raise InputError(f"`seeds` must be from 1 to {_MOST_SEEDS}")
    varied = set().union(*experiment.arms.values())
    if fixed := sorted(varied & overrides.keys()):
        raise InputError(f"{name} sets `{fixed[0]}` itself: drop it, or use ordcon train")
    if experiment.tuned and varied.intersection(TUNED):
        raise InputError(f"`tune` would replace the values of {name}: drop it")


def _plans(
    experiment: Experiment, data: Data, folder: epath.Path, overrides: Settings
) -> dict[str, ArmPlan]:
    """Of all arms, so that a mistake in the last is found before the first is trained."""
    is_usual = (overrides.get("preset", "small"), data.situation.inputs) == ("small", "images")
    shared, plans = experiment.shared | (experiment.on_photos if is_usual else {}), {}
    for arm, own in experiment.arms.items():
        config = make_config(**layered([shared, overrides, own]))
        place = folder / f"{experiment.prefix}{quote(arm, safe='')}"
        count = len(plan(data, config, _begun(place), "train")[1].protocol)
        folds = [config.splitting.fold] if "fold" in overrides else list(range(count))
        options = candidates(resolve(config, data.situation)) if experiment.tuned else {"": {}}
        plans[arm] = ArmPlan(
            data, config, place, options, folds, experiment.seeds, experiment.elsewhere
        )
    return plans


def _scored_on(data: Data, arm: Trained) -> tuple[Result, list[Scores]]:
    def scored(run: Run) -> tuple[Result, Scores]:
        model = read_bundle(run.folder)
        faces = data.framed(model.framing).faces if model.framing else data.faces
        return score_split(model, faces, unseen_part(faces, model))

    seeds = [[scored(run) for run in folds] for folds in arm.runs]
    return seeds[0][0][0], [pool([scores for _, scores in folds]) for folds in seeds]


def _compared(
    arms: dict[str, tuple[Result, list[Scores]]], data: Data, withheld: Sequence[float]
) -> Comparison:
    results = [result for result, _ in arms.values()]
    like = dataclasses.replace(results[0], context=Context.worst([one.context for one in results]))
    return compare({arm: own[1] for arm, own in arms.items()}, groups(data.faces), like, withheld)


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


def _begun(folder: epath.Path) -> Run:
    """Any run in or below it, or else one that does not exist."""
    return Run(hosts.on_leader(lambda: str((_first_run(folder) or Run(folder)).folder)))
