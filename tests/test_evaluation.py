import json
import shutil

import numpy as np
import pytest

from support import write_embeddings

SMOKE = ("--preset", "smoke")


def test_eval_repeats_trainings_figures_and_scores_other_sets(embeddings, cli, tmp_path):
    source, run = shutil.copy(embeddings, tmp_path / "own.npz"), tmp_path / "run"
    trained = cli.json("train", "--data", source, "--out", run, *SMOKE, "--fold", 2)
    assert cli.json("eval", run).items() <= trained.items()
    assert cli.json("eval", run, "--data", embeddings)["images"] == trained["images"] == 48
    assert all(
        name in cli.text("eval", run) for name in ("MAE", "CS@5", "Div", "median", "0 left out")
    )

    ages, split = np.load(source)["ages"], json.loads((run / "split.json").read_text())["rows"]
    median_error = np.abs(ages[split["test"]] - np.median(ages[split["train"]])).mean()
    assert trained["baseline_mae"] == pytest.approx(median_error)

    other = dict(np.load(write_embeddings(tmp_path / "other.npz", people=10, seed=1)))
    other["embeddings"][:3] = np.load(source)["embeddings"][split["train"][:3]]
    np.savez(source, **other)
    assert "has changed" in cli.error("eval", run)
    elsewhere = cli.json("eval", run, "--data", source)
    assert (elsewhere["images"], elsewhere["note"]) == (
        77,
        "3 copies of training images were left out",
    )
    assert "--data" in cli.error("eval", run / "model")
    assert cli.json("eval", run / "model", "--data", source)["images"] == 77


def test_protocol_all_says_that_its_figures_are_validations(embeddings, cli, tmp_path):
    text = cli.text("train", "--data", embeddings, "--out", tmp_path, *SMOKE, "--protocol", "all")
    assert "32 validation images" in text
    assert "test it on another set" in text


def test_crossval_pools_its_folds_and_resumes(cli, tmp_path):
    source = write_embeddings(tmp_path / "own.npz", people=23)
    command = ("crossval", "--data", source, "--out", tmp_path / "folds", *SMOKE)
    result = cli.json(*command)
    errors, sizes = ([fold[key] for fold in result["folds"]] for key in ("mae", "images"))
    assert sizes == [40, 40, 40, 32, 32]
    assert result["mae"] == pytest.approx(np.average(errors, weights=sizes))
    assert result["mean_over_folds"]["mae"] == pytest.approx(np.mean(errors))
    assert result["std_over_folds"]["mae"] == pytest.approx(np.std(errors, ddof=1))

    shutil.rmtree(tmp_path / "folds" / "fold-3")
    again = cli.json(*command)
    assert [fold["resumed_from_step"] for fold in again["folds"]] == [25, 25, 25, 0, 25]
    assert again["mae"] == result["mae"]
    assert "mean over 5 folds" in cli.text(*command)
    assert "drop --fold" in cli.error(*command, "--fold", 0)


def test_a_tables_own_split_is_followed_and_its_overlap_printed(drawn, cli, tmp_path):
    parts = ("train", "train", "train", "train", "val", "test")
    photos = sorted((drawn / "images").iterdir())
    rows = (f"{photo},{parts[place % 6]}" for place, photo in enumerate(photos))
    (tmp_path / "split.csv").write_text("\n".join(["path,split", *rows]))
    options = (
        "--protocol",
        "agedb",
        "--landmarks",
        "none",
        "--pretrain-steps",
        0,
        "--finetune-steps",
        0,
    )
    text = cli.text(
        "train", "--data", tmp_path / "split.csv", "--out", tmp_path / "run", *SMOKE, *options
    )
    assert "Overlap: 15 of these images show a person seen in training" in text
