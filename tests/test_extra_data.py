"""`--extra-data`, on synthetic embeddings and drawn faces."""

import shutil

import numpy as np
import pytest
from PIL import Image

import age_datasets
import ordcon_jax
from age_datasets.drawing import write_drawn_set
from age_datasets.protocols import Protocol
from ordcon_jax.training.tasks.base import Task
from support import SMOKE, UNTRAINED, edit_npz, write_embeddings, write_table

pytestmark = pytest.mark.usefixtures("one_device")


@pytest.fixture
def elders(tmp_path):
    """Nameless, and older than anybody in the main source."""
    path = write_embeddings(tmp_path / "elders.npz", seed=1)
    return edit_npz(path, people=None, ages=np.load(path)["ages"] + 60)


@pytest.fixture
def batches(monkeypatch):
    """The ages and the people in each batch."""
    seen, original = [], Task.batch_of

    def batch_of(self, stage, chosen):
        seen.append((self.targets[chosen], self.examples.groups[self.rows[chosen]]))
        return original(self, stage, chosen)

    monkeypatch.setattr(Task, "batch_of", batch_of)
    return seen


def test_extra_rows_take_their_share_and_nothing_else(embeddings, elders, batches, cli, tmp_path):
    run = tmp_path / "run"
    command = "train", "--data", embeddings, *SMOKE, "--out", run
    result = cli.json(*command, "--extra-data", elders, "--extra-share", 0.25)
    assert {(len(ages), (ages >= 60).sum()) for ages, _ in batches} == {(16, 4)}
    split, model = Protocol(age_datasets.load(embeddings))[0], ordcon_jax.load(run)
    assert (result["images"], result["extra_data"]["rows"]) == (len(split.test), 240)
    assert len(model.intervals.scores) == len(split.validation)
    assert model.details.config["extra_data"] == ["elders.npz"]
    assert cli.json(*command) == result | {"resumed_from_step": 25}
    for use in (("eval", run), ("calibrate", run, "--out", tmp_path / "new")):
        assert "trained on" in cli.error(*use, "--data", elders)
    edit_npz(elders, ages=np.load(elders)["ages"] + 1)
    assert "differs in its extra data" in cli.error(*command)


def test_for_identity_each_nameless_row_is_somebody_else(
    embeddings, elders, batches, cli, tmp_path
):
    options = "--task", "identity", "--extra-data", elders, "--finetune-steps", 0
    cli.json("train", "--data", embeddings, *SMOKE, *options, "--out", tmp_path / "run")
    assert len(batches) == 4 * 20  # the threshold is cross-fitted
    assert {len({*people[ages >= 60]} - {*people[ages < 60]}) for ages, people in batches} == {4}


def test_held_out_photos_and_people_are_left_out_and_counted(drawn, cli, tmp_path):
    faces, extra = age_datasets.load(drawn), tmp_path / "extra"
    split = Protocol(faces)[0]
    write_drawn_set(tmp_path / "more", people=15, photos_each=7)
    shutil.copytree(tmp_path / "more", extra)
    others = age_datasets.load(extra)
    held = np.isin(others.people, faces.people[np.union1d(split.test, split.validation)])
    command = "train", "--data", drawn, *UNTRAINED, "--extra-data"
    count = cli.json(*command, extra, "--out", tmp_path / "a")["extra_data"]
    assert count["rows"] == (~held).sum()
    assert count["held_out_copies"] + count["held_out_people"] == held.sum()
    assert count["held_out_people"] > 0

    (folder := tmp_path / "resaved").mkdir()
    for number, row in enumerate([*split.test[:2], split.validation[0], *split.train[:8]]):
        photo = Image.open(drawn / faces.files[row])
        photo.resize([side * 5 // 4 for side in photo.size]).save(folder / f"{number}.jpg")
    table = write_table(folder / "ages.csv", "file,age", [(f"{n}.jpg", 30) for n in range(11)])
    text = cli.text(*command, table, "--landmarks", "none", "--out", tmp_path / "b")
    assert "8 images trained on. Left out: 3 copies" in text


def test_a_held_out_persons_number_is_enough_to_leave_them_out(embeddings, cli, tmp_path):
    more = write_embeddings(tmp_path / "more.npz", seed=1)  # the same names, and no row in common
    options = *UNTRAINED, "--extra-data", more, "--out", tmp_path / "run"
    result = cli.json("train", "--data", embeddings, *options)
    split = Protocol(age_datasets.load(embeddings))[0]
    assert result["extra_data"]["held_out_people"] == len(split.test) + len(split.validation)


def test_unusable_extra_data_is_refused_before_a_run_is_made(embeddings, drawn, cli, tmp_path):
    narrow = edit_npz(
        embeddings,
        tmp_path / "narrow.npz",
        people=None,
        embeddings=np.eye(240, 5) + np.arange(240)[:, None],
    )
    few = edit_npz(narrow, tmp_path / "few.npz", embeddings=np.eye(2, 24), ages=[1, 2])
    for source, cause in {
        drawn: "both hold photos, or both numbers",
        narrow: "give both the same inputs",
        few: "lower --extra-share",
        tmp_path / "absent": "does not exist",
    }.items():
        command = "train", "--data", embeddings, *SMOKE, "--out", tmp_path / "run"
        assert cause in cli.error(*command, "--extra-data", source)
    assert not (tmp_path / "run" / "run.json").exists()
