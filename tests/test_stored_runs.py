"""Runs of the first release keep their splits, also on data that it read otherwise than we do."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ordcon_jax
from age_datasets import InputError
from age_datasets.storage.files import as_path
from ordcon_jax.synthesis.ageing import Ager
from support import SMOKE, UNTRAINED, edit_npz, made_up_table, split_of

OPTIONS = (*SMOKE, "--feature-width", 4)


@pytest.fixture(autouse=True)
def folder(stored, tmp_path, monkeypatch):
    folder = shutil.copytree(stored / "format-1" / "misread", tmp_path / "misread")
    monkeypatch.chdir(folder)
    return folder


def test_a_run_with_two_spellings_and_a_placeholder_resumes(folder, cli):
    run = folder / "spellings-run"
    split, command = split_of(run), ("train", "--task", "identity", *OPTIONS, "--out", run)
    people = np.load("spellings.npz")["people"]
    edited = edit_npz("spellings.npz", "edited.npz", people=np.roll(people, 1))
    assert "differs in its" in cli.error(*command, "--data", edited)
    result = cli.json(*command, "--data", "spellings.npz")
    assert (result["resumed_from_step"], split_of(run)) == (8, split)
    assert result["overlap"]["person"] > 0
    assert cli.json("eval", run).items() <= result.items()


@pytest.mark.long
def test_a_cross_validation_by_image_goes_on_in_the_same_folds(folder, cli):
    run = folder / "person-key-run"
    first = json.loads((run / "fold-0" / "result.json").read_text())
    result = cli.json("crossval", "--data", "person-key.npz", *OPTIONS, "--out", run)
    assert sorted(np.load(run / "scores.npz")["rows"]) == [*range(60)]
    assert result["folds"][0]["mae"] == first["mae"]
    assert "split by image" in result["note"]


def test_a_run_that_missed_a_sideways_photo_opens_whole(folder, cli):
    run = folder / "photos-run"
    stored = json.loads((run / "result.json").read_text())
    assert cli.json("data", "photos.zip", "--person-column", "visitor")["skipped"] == []
    for data in ((), ("--data", "photos.zip")):
        assert cli.json("eval", run, *data)["mae"] == pytest.approx(stored["mae"], abs=0.5)
    again = cli.json("train", "--data", "photos.zip", "--backbone", "dlib", *OPTIONS, "--out", run)
    assert again["mae"] == stored["mae"]
    cli.json("report", run)
    assert "Age feature space" in (folder / "report.html").read_text()


def test_a_stored_bundle_is_recognised_by_its_split(stored, cli):
    folder = stored / "format-1"
    options = ("--data", folder / "drawn-embeddings.npz", *UNTRAINED, "--feature-width", 8)
    command = ("train", *options, "--init-from", folder / "identity-bundle")
    assert "has seen people" in cli.error(*command, "--fold", 1, "--out", "leaky")
    assert cli.json(*command, "--out", "same")["note"] == ""


def test_stored_readouts_generators_and_dlib_models_give_what_they_gave(stored, tmp_path):
    folder = stored / "format-1"
    answers = json.loads((folder / "answers.json").read_text())
    crops = np.asarray(Image.open(folder / "drawn-crops.png")).reshape(2, 128, 128, 3)
    aged = Ager.read(as_path(folder / "generator-run"))(crops[0], 5, np.array([60.0]))
    change = (aged.astype(float) - crops[0]).reshape(4, -1).mean(-1)
    np.testing.assert_allclose(change, answers.pop("generator"), atol=0.01)
    verdict = ordcon_jax.load(folder / "dlib-run").verify(*crops, aligned=True)
    np.testing.assert_allclose(
        (verdict.score, verdict.threshold), answers.pop("dlib-run"), atol=2e-3
    )

    rows = np.load(folder / "drawn-embeddings.npz")["embeddings"][:4] + 0.1
    for name, expected in answers.items():
        ordcon_jax.load(folder / name).save(tmp_path / name)
        for model in map(ordcon_jax.load, (folder / name, tmp_path / name)):
            np.testing.assert_allclose(np.transpose(model.predict(rows)), expected, atol=1e-3)
            with pytest.raises(InputError, match=r"coverage=0\.9"):
                model.predict(rows, coverage=0.8)
    for call in (model.predict, model.embed):
        with pytest.raises(InputError, match="row 0 is all zeros"):
            call(0 * rows)


def test_the_commands_that_began_stored_runs_take_them_up(stored, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored / "format-1", tmp_path / "copy"))
    points = "--data drawn-embeddings.npz --preset smoke"
    for run, command in {
        "crossval-run": f"crossval {points} --feature-width 4 --objective l1 --learning-rate 0.03",
        "dlib-run": "train --data drawn.zip --task identity --backbone dlib --preset smoke",
        "generator-run": "synthesize --data drawn.zip --width 2 --image-size 16 --steps 30",
    }.items():
        before, after = (
            json.loads(Path(run, "result.json").read_text()),
            cli.json(*command.split(), "--out", run),
        )
        assert before.keys() <= after.keys()
        figures = {key: value for key, value in before.items() if isinstance(value, float)}
        assert {key: after[key] for key in figures} == pytest.approx(figures, abs=0.02)
    assert len(Path("crossval-run/predictions.csv").read_text().splitlines()) == 1 + len(
        np.load("drawn-embeddings.npz")["ages"]
    )
    cli.json("report", "crossval-run", "dlib-run", "generator-run")

    command = (
        "train",
        "--data",
        "drawn-embeddings.npz",
        "--feature-width",
        8,
        "--out",
        "unfinished-run",
    )
    assert "holds another run" in cli.error(*command, "--preset", "paper")
    assert 0 < cli.json(*command, *SMOKE)["resumed_from_step"] < 20


def test_a_run_of_format_2_answers_as_it_did_and_resumes(stored, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored / "format-2", tmp_path / "copy"))
    expected, rows = json.loads(Path("answers.json").read_text()), made_up_table(80)[0][:3]
    np.testing.assert_allclose(ordcon_jax.load("table-run").predict(rows, 0.8), expected, atol=0.01)
    shutil.rmtree("table-run/model")
    assert cli.json("train", "--out", "table-run")["resumed_from_step"] == 20
    np.testing.assert_allclose(
        ordcon_jax.load("table-run").predict(rows).value, expected[0], atol=0.01
    )
