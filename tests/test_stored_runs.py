"""Runs of the first release keep their splits, also on data that it read otherwise than we do."""

import json
import shutil

import numpy as np
import pytest

from support import SMOKE, UNTRAINED, edit_npz, split_of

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
