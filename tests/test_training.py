"""What training computes. Most tests use frozen embeddings, which compile fastest."""

import gc
import json
import logging

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import age_datasets
import ordcon_jax
from age_datasets.protocols import Protocol
from ordcon_jax.training.engine.batches import people_batch, shuffled_batch
from ordcon_jax.training.engine.steps import Program, make_step
from ordcon_jax.training.objectives import OBJECTIVES
from ordcon_jax.training.optimizers import PretrainingOptimizer
from ordcon_jax.training.presets import make_config
from ordcon_jax.training.tasks.readouts import FEWEST_PEOPLE, FEWEST_ROWS, pool_groups
from ordcon_jax.trunks import TRUNKS
from support import (
    assert_trees_close,
    finish,
    made_up_table,
    start,
    weights,
    write_embeddings,
)

SMOKE = ("--preset", "smoke")


@pytest.mark.parametrize("objective", list(OBJECTIVES))
def test_every_objective_lowers_its_loss_and_beats_the_median(objective, embeddings, cli, tmp_path):
    options = (
        "--objective",
        objective,
        "--pretrain-steps",
        80,
        "--learning-rate",
        0.01,
        "--finetune-steps",
        0,
    )
    result = cli.json("train", "--data", embeddings, "--out", tmp_path, *SMOKE, *options)
    # SimCLR sees no age, so only its readout learns.
    assert result["mae"] < (0.7 if objective == "simclr" else 0.6) * result["baseline_mae"]
    lines = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    first, *_, last = (line["loss"] for line in lines if "loss" in line)
    assert last < first


@pytest.mark.long
def test_four_devices_give_the_parameters_of_one(drawn, cli, tmp_path):
    """LARS, SGD and BatchNorm, on a batch that does not divide among the devices."""
    options = (
        "--data",
        drawn,
        *SMOKE,
        "--optimizer",
        "lars",
        "--batch-size",
        10,
        "--augmentations",
        2,
    )
    options += ("--pretrain-steps", 3, "--finetune-steps", 1, "--learning-rate", 5)
    alone = start("train", "--out", tmp_path / "one", *options, "--json")
    assert jax.device_count() == 4
    cli.json("train", "--out", tmp_path / "four", *options)
    finish(alone)
    one, four = weights(tmp_path / "one"), weights(tmp_path / "four")
    assert_trees_close(one, four, atol=2e-5)
    assert one["batch_stats"]["trunk"]["stem"]["norm"]["mean"].any()
    assert one["params"]["trunk"]["stage1_0"]["conv2"]["norm"]["scale"].any()


def test_cached_gradients_equal_whole_batch_gradients(embeddings, cli, tmp_path):
    options = (
        "--data",
        embeddings,
        *SMOKE,
        "--adapter-width",
        8,
        "--batch-size",
        50,
        "--optimizer",
        "lars",
    )
    cli.json("train", "--out", tmp_path / "whole", *options)
    cli.json("train", "--out", tmp_path / "cached", *options, "--chunk-size", 4)
    assert np.abs(weights(tmp_path / "whole")["params"]["trunk"]["linear"]["kernel"]).max() > 1e-4
    assert_trees_close(weights(tmp_path / "whole"), weights(tmp_path / "cached"), atol=2e-6)


def test_test_people_influence_nothing(embeddings, cli, tmp_path):
    arrays = dict(np.load(embeddings))
    test = Protocol(age_datasets.load(embeddings))[0].test
    arrays["embeddings"][test] *= -3
    arrays["ages"][test] += 60
    np.savez(tmp_path / "altered.npz", **arrays)
    for name, source in (("plain", embeddings), ("altered", tmp_path / "altered.npz")):
        cli.json("train", "--data", source, "--out", tmp_path / name, *SMOKE, "--validations", 3)
    plain, altered = (ordcon_jax.load(tmp_path / name) for name in ("plain", "altered"))
    assert_trees_close(
        (plain.variables, plain.readout), (altered.variables, altered.readout), rtol=0
    )
    assert (plain.intervals.scores == altered.intervals.scores).all()
    assert altered.details["measured"]["mae"] > 30


def test_each_stage_compiles_once_for_its_memory_and_its_steps(caplog):
    config = make_config("smoke", feature_width=7, objective="ordcon")
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        ordcon_jax.fit(*made_up_table(80), config=config, trunk=nn.Dense(3))
    assert sum("compilation of jit(step)" in message for message in caplog.messages) == 2
    assert not any("compilation of jit(_fun)" in message for message in caplog.messages)


def test_init_from_carries_the_trunk_to_other_ages(embeddings, cli, tmp_path):
    cli.json("train", "--data", embeddings, "--out", tmp_path / "first", *SMOKE, "--tensorboard")
    assert list((tmp_path / "first" / "tensorboard").iterdir())
    other = dict(np.load(write_embeddings(tmp_path / "other.npz", seed=1)))
    np.savez(tmp_path / "other.npz", **(other | {"ages": other["ages"] // 2 + 50}))
    options = (
        "--data",
        tmp_path / "other.npz",
        *SMOKE,
        "--init-from",
        tmp_path / "first",
        "--out",
        tmp_path / "second",
    )
    assert "--feature-width 16" in cli.error("train", *options, "--feature-width", 9)
    result = cli.json("train", *options, "--pretrain-steps", 0, "--freeze-trunk")
    assert_trees_close(weights(tmp_path / "first"), weights(tmp_path / "second"), rtol=0)
    assert result["mae"] < result["baseline_mae"]


def test_lars_adapts_only_matrices():
    config = make_config("paper", warmup_fraction=0.0, weight_decay=0.0)
    params = {"kernel": np.full((2, 2), 3.0, np.float32), "bias": np.full(2, 3.0, np.float32)}
    optimizer = PretrainingOptimizer(config.pretraining, TRUNKS["resnet50"], steps=10, batch=4096)()
    updates, _ = optimizer.update(
        jax.tree.map(lambda p: p / 30, params), optimizer.init(params), params
    )
    np.testing.assert_allclose(updates["kernel"], -4.8 * 0.001 * 3, rtol=1e-5)
    np.testing.assert_allclose(updates["bias"], -4.8 * 0.025 * 0.1, rtol=1e-5)


def test_an_epoch_repeats_no_row_and_people_come_in_runs():
    epochs = np.reshape([shuffled_batch(10, 3, (0,), step) for step in range(6)], (2, 9))
    assert [len(set(epoch)) for epoch in epochs] == [9, 9]
    assert epochs[0].tolist() != epochs[1].tolist()
    members = np.split(np.arange(30), 5)
    assert sorted(np.bincount(people_batch(members, 8, 4, (0,), 3) // 6, minlength=5)) == [
        0,
        0,
        0,
        4,
        4,
    ]
    assert sorted(people_batch(members, 30, 4, (0,), 3)) == list(range(30))


def test_no_prototype_is_one_face_or_one_person():
    ages = np.array([0] * 9 + [1, 2, 3, 4, 5, 5, 5, 6, 7, 90])
    people = np.array(list("aaaaaaaaa" + "bcdefghijk"))
    groups = pool_groups(np.unique(ages, return_inverse=True)[1], people)
    assert sorted(np.concatenate(groups)) == list(range(19))
    assert len(groups) == 2
    assert all(
        len(rows) >= FEWEST_ROWS and len(set(people[rows])) >= FEWEST_PEOPLE for rows in groups
    )


def test_compiled_steps_do_not_pile_up():
    batch, alive = np.ones(jax.local_device_count(), np.float32), []
    for factor in range(1, 27):

        def loss(variables, batch, step, factor=factor):
            return {"loss": (factor * variables["params"] * batch).sum()}, {}

        program = Program(loss, lambda: optax.sgd(1))
        make_step(program)(program.first_state({"params": np.float32(1)}), batch, np.int32(0))
        gc.collect()
        alive.append(len(jax.devices()[0].client.live_executables()))
    assert alive[-1] - alive[17] < 3
