"""Dry runs, and chunks that are chosen to fit."""

import json
import math
import signal

import flax.linen as nn
import numpy as np
import pytest

import ordcon_jax
from age_datasets import InputError
from age_datasets.storage.locks import exclusive
from ordcon_jax.training import forecast
from ordcon_jax.training.engine import loop, memory
from ordcon_jax.training.engine.signals import Stopped
from support import SMOKE, UNTRAINED, assert_trees_close, contents, made_up_table


@pytest.fixture(autouse=True)
def brief_trials(monkeypatch):
    monkeypatch.setattr(forecast, "_MOST_TIMED", 1)


@pytest.fixture
def command(embeddings):
    return lambda out, *more: ("train", "--data", embeddings, *SMOKE, "--out", out, *more)


@pytest.mark.parametrize("seed", range(30))
def test_the_chunk_is_the_largest_that_fits_and_takes_few_tries(seed):
    rng, tried = np.random.default_rng(seed), []
    rows, fixed = int(rng.integers(1, 600)), rng.uniform(0, 200)
    room = fixed + rows ** rng.uniform(0, 1.1)

    def needs(chunks):
        size = -(-rows // chunks)
        return (
            math.inf if seed % 3 == 0 and size > room else fixed + size * (1 - 0.1 * (chunks == 1))
        )

    chunks = memory.fewest_chunks(lambda chunks: tried.append(chunks) or needs(chunks), rows, room)
    assert chunks == min(count for count in range(1, rows + 1) if needs(count) <= room)
    assert len(tried) <= (10 if seed % 3 == 0 else 5)


class Hungry(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(not train, axis_name="devices")(x[..., None] * np.ones((1, 1, 2000), "f"))
        return nn.Dense(4)(nn.tanh(x).mean(-1))


def fit_hungry(out, **settings):
    settings = {"batch_size": 64, "pretrain_steps": 8, "finetune_steps": 0} | settings
    config = ordcon_jax.make_config("smoke", **settings)
    return ordcon_jax.fit(*made_up_table(100), config=config, trunk=Hungry(), out=out)


def test_a_resumed_run_keeps_the_chunks_that_fitted_its_first_devices(
    tmp_path, monkeypatch, at_step
):
    needed, measure = [], memory.step_bytes
    monkeypatch.setattr(
        memory, "step_bytes", lambda *step: needed.append(measure(*step)) or needed[-1]
    )
    unchunked = fit_hungry(None)
    with monkeypatch.context() as patches:
        patches.setattr(memory, "device_bytes", lambda: 1.2 * needed[0])
        at_step("pretrain", 4, lambda _: signal.raise_signal(signal.SIGTERM))
        with pytest.raises(Stopped):
            fit_hungry(tmp_path)
        with pytest.raises(InputError, match=r"out of memory.*give `chunk_size=\d+`"):
            patches.setattr(memory, "device_bytes", lambda: 0.9 * needed[0])
            fit_hungry(None, chunk_size=None)
    chunks = json.loads((tmp_path / "chunks.json").read_text())["pretrain"]
    resumed, stated = fit_hungry(tmp_path), fit_hungry(None, chunk_size=-(-16 // chunks))
    assert_trees_close(resumed.variables, stated.variables, rtol=0)
    with pytest.raises(AssertionError):
        assert_trees_close(resumed.variables, unchunked.variables, atol=1e-4)


def test_running_out_of_memory_after_all_names_the_cure(monkeypatch, tmp_path):
    def exhausted(*_):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes")

    monkeypatch.setattr(loop, "make_step", lambda _: exhausted)
    with pytest.raises(InputError, match=r"^out of memory: give `chunk_size=8`, or add devices$"):
        fit_hungry(tmp_path)
    assert not contents(tmp_path)


def test_a_dry_run_tells_what_the_run_then_does_and_writes_nothing(command, cli, tmp_path):
    options = command(tmp_path / "runs" / "first", "--batch-size", 30, "--pretrain-epochs", 2)
    plan = cli.json(*options, "--dry-run")
    assert not list(tmp_path.iterdir())
    result = cli.json(*options)
    run = tmp_path / "runs" / "first"
    assert plan["config"] == json.loads((run / "run.json").read_text())["config"] | {
        "preset": "smoke"
    }
    rows = json.loads((run / "split.json").read_text())["rows"]
    assert plan["split"] == {part: len(rows[part]) for part in plan["split"]}
    assert sum(stage["steps"] for stage in plan["stages"]) == result["steps"]
    assert [stage["batch_per_device"] for stage in plan["stages"]] == [8, 4]
    assert plan["seconds"] > sum(stage["steps"] * stage["step_seconds"] for stage in plan["stages"])

    before = contents(tmp_path)
    assert f"{len(rows['test'])} test" in cli.text(*options, "--dry-run", "--log-every", 3)
    assert contents(tmp_path) == before
    assert cli.json("crossval", *command(tmp_path / "folds")[1:], "--dry-run")["folds"] == 5
    assert contents(tmp_path) == before


def test_a_dry_run_refuses_what_the_run_would(command, cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "list.csv").write_text("file,split\nnobody.jpg,train\n")
    cli.json(*command(tmp_path / "other", *UNTRAINED))
    (tmp_path / "busy").mkdir()
    mistakes = [
        command(tmp_path / "notes"),
        command(tmp_path / "notes" / "below"),
        command(tmp_path / "other", "--seed", 1),
        command(tmp_path / "busy"),
        command(tmp_path / "new", "--data", "nowhere.zip"),
        command(tmp_path / "new", "--protocol", "lists", "--lists", tmp_path / "list.csv"),
        command(tmp_path / "new", "--init-from", tmp_path / "other", "--fold", 1),
        command(tmp_path / "new", "--task", "identity", "--false-accept-rate", 1e-9),
        ("crossval", *command(tmp_path / "other")[1:]),
        ("crossval", *command(tmp_path / "new", "--init-from", tmp_path / "other")[1:]),
    ]
    with exclusive(tmp_path / "busy"):
        for mistake in mistakes:
            before = contents(tmp_path)
            refusal = cli.error(*mistake, "--dry-run")
            assert contents(tmp_path) == before
            assert refusal == cli.error(*mistake)
    assert "need --dry-run" in cli.error(*command(tmp_path / "newer", "--plan-devices", 8))


def test_a_dry_run_tries_the_bucket(command, s3, cli):
    assert "no bucket" in cli.error(*command(f"{s3.url}-typo/run", "--dry-run"))
    cli.json(*command(f"{s3.url}/run", "--dry-run", *UNTRAINED))
    assert not s3.objects()


@pytest.mark.long
def test_a_plan_for_devices_memory_and_images_that_are_absent(drawn, cli, tmp_path):
    options = ("train", "--data", drawn, *SMOKE, "--out", tmp_path / "run", "--dry-run")
    options += ("--batch-size", 1024, "--pretrain-epochs", 10, "--finetune-steps", 0)
    options += ("--plan-images", 9000, "--plan-devices", 64)
    plan = cli.json(*options, "--plan-memory", 80)
    (roomy,) = plan["stages"]
    assert plan["split"] == {"train": 6000, "validation": 1200, "test": 1800}
    assert (roomy["steps"], roomy["batch_per_device"], roomy["chunk_size"]) == (59, 16, 16)
    (tight,) = cli.json(*options, "--plan-memory", roomy["memory_bytes"] / 1e9)["stages"]
    assert tight["chunk_size"] < 16
    assert tight["memory_bytes"] < 0.85 * roomy["memory_bytes"]
