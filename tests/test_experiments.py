import json

import numpy as np
import pytest

import ordcon_jax
from age_datasets.metrics.bootstrap import mean_with_interval
from age_datasets.protocols import Protocol
from ordcon_jax import AGE
from ordcon_jax.evaluation.results import Result
from ordcon_jax.evaluation.scoring import Context
from ordcon_jax.experiments.arms import candidates
from ordcon_jax.experiments.catalogue import EXPERIMENTS, Experiment
from ordcon_jax.experiments.comparison import compare
from ordcon_jax.training.presets import Situation, make_config, resolve
from support import contents, labelled, made_up_table, write_embeddings

pytestmark = pytest.mark.usefixtures("one_device")

QUICK = ("--preset", "smoke", "--finetune-steps", 0)


def test_every_experiment_has_distinct_arms_with_distinct_candidates():
    for experiment in EXPERIMENTS.values():
        configs = [make_config(**experiment.shared, **arm) for arm in experiment.arms.values()]
        assert len(set(configs)) == len(configs)
        assert all(len(candidates(resolve(config, Situation()))) == 3 for config in configs)


@pytest.mark.parametrize("people", [200, 3000])
def test_intervals_count_people_and_not_photos(people):
    values = np.random.default_rng(0).normal(size=people)
    figure = mean_with_interval(np.repeat(values, 10), np.repeat(np.arange(people), 10))
    assert figure.mean == pytest.approx(values.mean())
    width = 2 * 1.96 * values.std() / np.sqrt(people)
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
    first, second = compare(
        {"a": [scores(0)] * 2, "b": [scores(0.1), scores(0.3)]}, np.arange(60) // 2, like
    )["arms"]
    assert first["mae"]["high"] - first["mae"]["low"] > 2
    assert first["mae"]["less_first"] is None
    assert second["mae"]["less_first"] == pytest.approx({"mean": 0.2, "low": 0.2, "high": 0.2})
    assert second["mae"]["std_over_seeds"] == pytest.approx(np.std([0.1, 0.3], ddof=1))


def test_each_folds_validation_chooses_the_setting(embeddings, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(
        EXPERIMENTS, "objectives", Experiment({"l1": {"objective": "l1"}}, tuned=True)
    )
    command = ("experiment", "objectives", "--data", embeddings, "--out", tmp_path, *QUICK)
    options = ("--fold", 0, "--seeds", 2)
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
    assert "Std over seeds" in cli.text(*command, *options)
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


def test_an_experiment_over_any_setting_with_a_withheld_range(embeddings, cli, tmp_path):
    command = ("experiment", "--data", embeddings, "--out", tmp_path, *QUICK, "--fold", 1)
    thinned = ("--label-fraction", 0.5, "--withheld-labels", 20, 30)
    result = cli.json(*command, "gradient_clip", *thinned, "--values", "None", 0.001)
    assert [arm["settings"] for arm in result["arms"]] == [
        {"gradient_clip": v} for v in (None, 0.001)
    ]
    assert (result["settings"]["fold"], result["unit"]) == (1, "years")

    run = tmp_path / "gradient-clip/gradient-clip-None/seed-0/fold-1"
    scores, data = np.load(run / "scores.npz"), np.load(embeddings)
    inside = (scores["truth"] >= 20) & (scores["truth"] <= 30)
    errors = np.abs(scores["age"] - scores["truth"])
    assert result["arms"][0]["mae_withheld"]["mean"] == pytest.approx(errors[inside].mean())
    split = json.loads((run / "split.json").read_text())["rows"]
    learned = split["train"] + split["validation"]
    assert not ((data["ages"][learned] >= 20) & (data["ages"][learned] <= 30)).any()
    others = len(set(data["people"])) - len(set(data["people"][split["test"]]))
    assert len(set(data["people"][learned])) == pytest.approx(others / 2, abs=1)

    before = contents(tmp_path)
    for words, cause in {
        ("batchsize", "--values", 4, 8): "did you mean --batch-size",
        ("batch-size", "--values", 4): "two different values",
        ("batch-size", "--values", 4, -1): "--batch-size must be",
        ("landmarks", "--values", 5, 68): "ordcon compare",
        ("temperature", "--tune", "--values", 1, 2): "--tune would replace",
        ("extra-data", *thinned, "--values", "None", embeddings): "would teach",
        ("lopo", "--values", 1, 2): "has its own arms",
        ("objective", "--withheld-labels", 3, "--values", "l1", "gol"): "takes two numbers",
        ("objective", "--withheld-labels", 0, 200, "--values", "l1", "gol"): "no row is left",
    }.items():
        assert cause in cli.error(*command, *words)
    assert contents(tmp_path) == before


def test_a_seed_with_other_test_rows_makes_its_own_choice(cli, tmp_path, monkeypatch):
    columns, labels = made_up_table(200)
    table = np.column_stack([columns, labels])
    titles = ",".join([*(f"x{n}" for n in range(columns.shape[1])), "y"])
    np.savetxt(tmp_path / "t.csv", table, delimiter=",", header=titles, comments="")
    monkeypatch.setattr("ordcon_jax.experiments.arms._TUNING_FACTORS", (1, 3))
    monkeypatch.setitem(EXPERIMENTS, "objectives", Experiment({"l1": {"objective": "l1"}}))
    options = ("--data", tmp_path / "t.csv", "--label", "y", "--fold", 0, "--seeds", 2, "--tune")
    result = cli.json("experiment", "objectives", *options, "--out", tmp_path / "out", *QUICK)
    assert sum(result["chosen"]["l1"].values()) == 2
    assert len(list(tmp_path.glob("out/objectives/l1/*/*/fold-0/result.json"))) == 4


def test_runs_are_compared_on_the_rows_that_they_share(embeddings, cli, tmp_path):
    def trained(name, *options, command="train"):
        cli.json(command, "--data", embeddings, "--out", tmp_path / name, *QUICK, *options)
        scores = np.load(tmp_path / name / "scores.npz")
        return dict(zip(scores["rows"], np.abs(scores["age"] - scores["truth"]), strict=True))

    one, whole = trained("one", "--fold", 1, "--seed", 1), trained("whole", command="crossval")
    result = cli.json("compare", tmp_path / "one", tmp_path / "whole")
    gap = result["arms"][1]["mae"]["less_first"]
    assert gap["low"] < gap["mean"] == pytest.approx(np.mean([whole[r] - one[r] for r in one]))
    assert [arm["settings"]["seed"] for arm in result["arms"]] == [1, 0]
    assert f"of {len(one)} and 240, {len(one)} are shared" in result["note"]
    assert "coverage" not in result["arms"][0]
    assert "luck of training" in cli.text("compare", tmp_path / "one", tmp_path / "whole")

    assert "different rows" in cli.error("compare", tmp_path / "one", tmp_path / "whole/fold-0")
    assert "two different runs" in cli.error("compare", tmp_path / "one", tmp_path / "one")
    assert "holds no run" in cli.error("compare", tmp_path / "one", tmp_path)


def test_runs_of_fit_are_compared_unless_their_labels_differ(cli, tmp_path):
    (columns, labels), config = (
        made_up_table(200),
        ordcon_jax.make_config("smoke", finetune_steps=0),
    )
    for name, given in {
        "a": (columns, labels),
        "b": (-columns, labels),
        "c": (columns, -labels),
    }.items():
        ordcon_jax.fit(*given, np.arange(200) // 4, config, out=tmp_path / name)
    result = cli.json("compare", tmp_path / "a", tmp_path / "b")
    saved = json.loads((tmp_path / "b/result.json").read_text())
    assert result["arms"][1]["mae"]["mean"] == pytest.approx(saved["mae"])
    assert result["evaluated_on"] == "validation"
    assert "different rows" in cli.error("compare", tmp_path / "a", tmp_path / "c")
