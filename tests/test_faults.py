"""Interruptions, damage and mistakes never cost a run or overwrite one."""

import errno
import json
import shutil
import signal

import numpy as np
import pytest
from etils import epath
from orbax.checkpoint import CompositeCheckpointHandler

from age_datasets.photos import decoding
from age_datasets.storage.locks import exclusive
from ordcon_jax.training.engine.checkpoints import open_checkpoints
from support import assert_trees_close, contents, finish, losses_in, save_face, start, weights


@pytest.fixture
def command(embeddings):
    return lambda out, *more: (
        "train",
        "--data",
        embeddings,
        "--preset",
        "smoke",
        "--out",
        out,
        *more,
    )


def saved_steps(run):
    return sorted(int(path.name) for path in run.glob("checkpoints/*") if path.name.isdigit())


@pytest.mark.parametrize(
    ("stage", "number"), [("pretrain", signal.SIGTERM), ("finetune", signal.SIGINT)]
)
def test_a_signal_saves_and_the_same_command_resumes_exactly(
    stage, number, command, at_step, cli, tmp_path
):
    whole = cli.json(*command(tmp_path / "whole"))
    at_step(stage, 2, lambda _: signal.raise_signal(number))
    assert "run the same command to resume" in cli.error(*command(tmp_path / "cut"))
    stopped_at = saved_steps(tmp_path / "cut")[-1]
    assert (stopped_at > 20) == (stage == "finetune")
    assert "no finished model" in cli.error("eval", tmp_path / "cut")
    assert cli.json(*command(tmp_path / "cut")) == whole | {"resumed_from_step": stopped_at}
    assert_trees_close(weights(tmp_path / "cut"), weights(tmp_path / "whole"), rtol=0)
    assert cli.json(*command(tmp_path / "cut"))["resumed_from_step"] == 25


@pytest.mark.long
def test_a_killed_run_ends_bit_for_bit_like_one_left_alone(command, tmp_path):
    options = ("--checkpoint-seconds", 0, "--log-every", 1, "--json")
    alone, run = start(*command(tmp_path / "alone", *options)), tmp_path / "killed"
    for fault in ("SIGKILL saved", "SIGKILL saving"):
        process = start(*command(run, *options), module="faulty", FAULT=fault)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert finish(start(*command(run, *options)))["resumed_from_step"] == 1
    finish(alone)
    name = "model/model.safetensors"
    assert (run / name).read_bytes() == (tmp_path / "alone" / name).read_bytes()
    assert losses_in(run) == losses_in(tmp_path / "alone")


def test_a_signal_while_photos_are_read_stops_the_command_and_blames_no_photo(
    cli, tmp_path, monkeypatch
):
    save_face(tmp_path / "photos" / "age30.jpg", person=77)
    with monkeypatch.context() as patches:
        patches.setattr(decoding, "_to_rgb", lambda _: signal.raise_signal(signal.SIGTERM))
        stop = cli.error("train", "--data", tmp_path / "photos", "--out", tmp_path / "run")
    assert stop == "ordcon: stopped: run the same command to resume"
    assert not cli.json("data", tmp_path / "photos")["skipped"]


def test_a_run_resumes_on_another_number_of_devices(command, at_step, cli, tmp_path):
    options = ("--optimizer", "lars", "--batch-size", 14)
    cli.json(*command(tmp_path / "whole", *options))
    at_step("pretrain", 8, lambda _: signal.raise_signal(signal.SIGTERM))
    cli.error(*command(tmp_path / "cut", *options))
    assert (
        finish(start(*command(tmp_path / "cut", *options, "--json"), devices=3))[
            "resumed_from_step"
        ]
        > 0
    )
    assert_trees_close(weights(tmp_path / "cut"), weights(tmp_path / "whole"), atol=1e-5)


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(command, at_step, cli, tmp_path):
    at_step("finetune", 2, lambda batch: batch["inputs"].fill(np.nan))
    assert "non-finite" in cli.error(*command(tmp_path))
    assert saved_steps(tmp_path) == [20]
    assert cli.json(*command(tmp_path))["resumed_from_step"] == 20


def test_a_full_disk_keeps_the_last_good_checkpoint(command, cli, tmp_path, monkeypatch):
    finalize = CompositeCheckpointHandler.finalize

    def full(*arguments):
        if saved_steps(tmp_path):
            raise OSError(errno.ENOSPC, "No space left on device")
        finalize(*arguments)

    with monkeypatch.context() as patches:
        patches.setattr(CompositeCheckpointHandler, "finalize", full)
        assert "No space left" in cli.error(*command(tmp_path))
    assert cli.json(*command(tmp_path))["resumed_from_step"] == 20


@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "no metadata"])
def test_a_damaged_newest_checkpoint_is_passed_over(damage, tmp_path):
    checkpoints = open_checkpoints(epath.Path(tmp_path))
    arrays = [{"w": np.random.default_rng(step).random(5000)} for step in range(3)]
    for step in (1, 2):
        checkpoints.save(step, arrays[step])
    files = contents(tmp_path / "2")
    largest = max(files, key=lambda path: len(files[path]))
    if damage == "no metadata":
        shutil.rmtree(tmp_path / "2" / "arrays")
    elif damage == "flipped":
        largest.write_bytes(files[largest][:9000] + b"\0\1" + files[largest][9002:])
    for path in {"cut": [largest], "emptied": files}.get(damage, ()):
        path.write_bytes(files[path][: 9000 * (damage == "cut")])
    reopened = open_checkpoints(epath.Path(tmp_path))
    step, restored = reopened.restore()
    assert step == 1
    np.testing.assert_array_equal(restored["w"], arrays[1]["w"])
    reopened.save(2, arrays[0])
    assert reopened.restore()[0] == 2


def test_another_run_or_other_files_are_never_overwritten(command, embeddings, cli, tmp_path):
    run = tmp_path / "run"
    cli.json(*command(run))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "metrics.jsonl").write_text("mine")
    arrays = dict(np.load(embeddings))
    arrays["ages"][0] += 1
    np.savez(tmp_path / "edited.npz", **arrays)
    before = contents(tmp_path)
    assert "--batch-size was 16, and is now 8" in cli.error(*command(run, "--batch-size", 8))
    assert "differs in its ages" in cli.error(*command(run, "--data", tmp_path / "edited.npz"))
    assert "made by ordcon train" in cli.error("crossval", *command(run)[1:])
    assert "is not a run" in cli.error(*command(tmp_path / "notes"))
    assert "is not a run" in cli.error(*command(tmp_path / "edited.npz"))
    assert contents(tmp_path) == before
    assert cli.json(
        *command(run, "--data", shutil.copy(embeddings, tmp_path / "moved.npz"), "--log-every", 3)
    )


def test_two_trainers_cannot_share_a_folder(command, cli, tmp_path):
    with exclusive(epath.Path(tmp_path)):
        assert "another trainer" in cli.error(*command(tmp_path))
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--data", "nowhere.zip"), "does not exist"),
        (("--fold", 7), "0 to 4"),
        (("--batch-size", 0), "--batch-size must be above 0"),
        (("--learning-rate", "nan"), "--learning-rate must be"),
        (("--pretrain-steps", 3, "--pretrain-epochs", 1), "either"),
        (("--objective", "best"), "no objective 'best'"),
        (("--fodl", 1), "no setting --fodl: did you mean --fold?"),
        (("--backbone", "resnet18"), "--backbone embeddings"),
        (("--init-from", "nowhere"), "neither a run nor a bundle"),
        (("--hosts", 2), "--coordinator"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(options, message, command, cli, tmp_path):
    assert message in cli.error(*command(tmp_path, *options))
    assert len(cli.stderr.splitlines()) == 1
    assert not contents(tmp_path)


def test_a_newer_format_is_refused(command, cli, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 99}))
    assert "upgrade" in cli.error(*command(tmp_path))
