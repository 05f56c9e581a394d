import json

import numpy as np
import pytest

from age_datasets.protocols import Protocol
from ordcon_jax import AGE
from ordcon_jax.evaluation.results import Result
from ordcon_jax.evaluation.scoring import Context
from ordcon_jax.experiments.bootstrap import mean_with_interval
from ordcon_jax.experiments.catalogue import EXPERIMENTS, Experiment
from ordcon_jax.experiments.comparison import compare
from ordcon_jax.experiments.runner import candidates
from ordcon_jax.training.presets import Situation, make_config, resolve
from support import contents, labelled, write_embeddings

pytestmark = pytest.mark.usefixtures("one_device")

QUICK = ("--preset", "smoke", "--finetune-steps", 0)


def test_every_experiment_has_distinct_arms_with_distinct_candidates():
    for experiment in EXPERIMENTS.values():
        configs = [make_config(**experiment.shared, **arm) for arm in experiment.arms.values()]
        assert len(set(configs)) == len(configs)
        assert all(len(candidates(resolve(config, Situation()))) == 3 for config in configs)


def test_intervals_count_people_and_not_photos():
    values = np.random.default_rng(0).normal(size=200)
    figure = mean_with_interval(np.repeat(values, 10), np.repeat(np.arange(200), 10))
    assert figure.mean == pytest.approx(values.mean())
    width = 2 * 1.96 * values.std() / np.sqrt(200)
    assert figure.high - figure.low == pytest.approx(width, rel=0.05)
    assert mean_with_interval(np.array([1, 2, np.nan]), np.array([0, 0, 1])) is None


def test_differences_are_paired_by_image_whatever_the_order():
    rng = np.random.default_rng(0)
    faces, errors = labelled([f"p{row // 2}" for row in range(60)]), rng.uniform(0, 20, 60)

    def scores(extra):
        rows = rng.permutation(60)
        age, truth = faces.ages[rows] + errors[rows] + extra, faces.ages[rows]
        rest = dict.fromkeys(("low", "high", "baseline"), age)
        return rest | {"rows": rows, "age": age, "truth": truth, "div": np.zeros(0)}

    like = Result("ordered", AGE, Context.of(None, faces, Protocol(faces)[0]), None)
    first, second = compare({"a": [scores(0)] * 2, "b": [scores(0.1), scores(0.3)]}, faces, like)[
        "arms"
    ]
    assert first["mae"]["high"] - first["mae"]["low"] > 2
    assert first["mae"]["less_first"] is None
    assert second["mae"]["less_first"] == pytest.approx({"mean": 0.2, "low": 0.2, "high": 0.2})
    assert second["mae"]["std_over_seeds"] == pytest.approx(np.std([0.1, 0.3], ddof=1))


def test_each_folds_validation_chooses_the_setting(embeddings, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(
        EXPERIMENTS, "objectives", Experiment({"l1": {"objective": "l1"}}, tuned=True)
    )
    command = ("experiment", "objectives", "--data", embeddings, "--out", tmp_path, *QUICK)
    options = ("--protocol", "all", "--seeds", 2)
    result = cli.json(*command, *options)
    runs = {
        str(path.relative_to(tmp_path / "objectives/l1").parent.parent): json.loads(
            path.read_text()
        )
        for path in tmp_path.glob("objectives/l1/*/*/fold-0/result.json")
    }
    tried = {name: run for name, run in runs.items() if name.endswith("seed-0")}
    best = min(tried, key=lambda name: min(tried[name]["validation"].values())).split("/")[0]
    assert (len(tried), result["chosen"]) == (3, {"l1": {best: 1}})
    assert runs.keys() - tried.keys() == {f"{best}/seed-1"}

    before = contents(tmp_path)
    assert "std over seeds" in cli.text(*command, *options)
    assert contents(tmp_path) == before
    assert "sets --objective itself" in cli.error(*command, "--objective", "gol")


def test_cross_dataset_then_transfer(embeddings, cli, tmp_path):
    larger = write_embeddings(tmp_path / "larger.npz", people=40, seed=1)
    options = ("--data", embeddings, "--out", tmp_path / "all", *QUICK)
    assert "run that experiment" in cli.error("experiment", "transfer", *options)
    assert "--other" in cli.error("experiment", "cross-dataset", *options)
    assert "same images" in cli.error(
        "experiment", "cross-dataset", *options, "--other", embeddings
    )

    result = cli.json("experiment", "cross-dataset", *options, "--other", larger)
    for arm in result["arms"]:
        alone = cli.json("eval", tmp_path / "all/cross-dataset" / arm["name"], "--data", embeddings)
        assert (arm["mae"]["mean"], arm["div"]) == pytest.approx((alone["mae"], alone["div"]))
    assert (result["images"], result["other"]["images"]) == (240, 48)

    cli.text("experiment", "transfer", *options, "--protocol", "all")
    record = json.loads(next(tmp_path.glob("all/transfer/**/run.json")).read_text())
    assert record["config"]["init_from"].endswith("cross-dataset/ordcon")
