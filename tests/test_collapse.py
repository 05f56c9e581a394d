"""Identity features that become all alike: the cure, the measure and the stop."""

import json

import jax
import numpy as np
import optax
import pytest

import age_datasets
import ordcon_jax
from age_datasets import InputError
from age_datasets.protocols import Protocol
from ordcon_jax.training.config import Operations
from ordcon_jax.training.engine.batches import local_slots, people_batch
from ordcon_jax.training.engine.loop import Stage, Validation, run_stages
from ordcon_jax.training.engine.steps import Program
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.presets import Situation, make_config, resolve
from ordcon_jax.training.tasks.collapse import effective_rank
from ordcon_jax.training.tasks.identity import IdentityTask
from support import assert_trees_close, split_of


def test_effective_rank_counts_directions_and_sees_a_shared_mean():
    assert effective_rank(np.tile(np.eye(5), (3, 1)) * np.arange(1, 16)[:, None]) == pytest.approx(
        5
    )
    assert effective_rank(np.random.default_rng(0).normal(size=(500, 16)) + 20) < 1.1
    assert effective_rank(np.zeros((4, 3))) == 0


@pytest.mark.long
def test_a_collapsed_run_is_stopped_and_centring_prevents_it(drawn, cli, tmp_path):
    command = ("train", "--data", drawn, "--task", "identity", "--preset", "smoke")
    command += ("--pretrain-steps", 100, "--finetune-steps", 0, "--colour-jitter", 0.6)
    message = cli.error(*command, "--no-centre-features", "--out", tmp_path / "alike")
    assert "collapsed" in message
    assert "--centre-features" in message
    assert not (tmp_path / "alike" / "model").exists()

    run = tmp_path / "centred"
    rank = cli.json(*command, "--out", run)["validation"]["effective_rank"]
    logged = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    assert logged["validation_effective_rank"] == pytest.approx(rank)
    model = ordcon_jax.load(run)
    inputs = model.read_set(age_datasets.load(drawn))
    features = model.encode(inputs, np.array(split_of(run)["train"]))["identity"]
    assert np.abs(features.mean(0)).max() < 1e-3 * features.std()


def counting(variables, batch, step):
    return {"loss": -variables["params"]["count"]}, {}


@pytest.mark.parametrize(("sound", "chosen"), [([], None), ([50], 50), ([100, 200], 100)])
def test_a_fault_ends_the_stage_and_never_gives_the_model(sound, chosen):
    seen = []

    def validate(variables):
        seen.append(step := int(variables["params"]["count"]))
        return Validation(-step, {}, "" if step in sound else "a fault")

    program = Program(counting, lambda: optax.sgd(1.0))
    batch = {"rows": np.zeros(jax.local_device_count())}
    stage = Stage("only", 200, program, lambda _: batch, 1, validate=validate, validations=4)
    arguments = [stage], lambda: {"params": {"count": np.float32(0)}}, None, Operations()
    if chosen:
        assert run_stages(*arguments).chosen_step == chosen
    else:
        with pytest.raises(InputError, match=r"step 100.*a fault"):
            run_stages(*arguments)
    assert seen[-1] == max(100, (chosen or 0) + 50)


def test_the_mean_is_the_whole_batchs_whatever_the_chunks_and_devices(embeddings):
    faces = age_datasets.load(embeddings)
    split, results = Protocol(faces)[0], []
    examples = Examples(faces.embeddings, faces.labels, faces.people, split.train, split.validation)
    for chunk, shift in ((None, 0), (1, 30)):
        config = make_config("smoke", task="identity", batch_size=10, chunk_size=chunk)
        task = IdentityTask(resolve(config, Situation("embeddings")), examples)
        variables = task.initialise()
        layer = variables["params"]["encoder"]["identity"]
        layer["bias"] = layer["bias"] + shift

        def gradient(batch, task=task, variables=variables):
            def loss(params):
                return task.loss("pretrain")(variables | {"params": params}, batch, 0)[0]["loss"]

            return jax.lax.pmean(jax.grad(loss)(variables["params"]), "devices")

        results.append(jax.pmap(gradient, "devices", out_axes=None)(task.batch("pretrain", 0)))
    assert_trees_close(*results, atol=1e-4)
    assert np.abs(results[0]["encoder"]["identity"]["bias"]).max() < 1e-5


@pytest.mark.parametrize("preset", [None, "paper"])
def test_a_trunk_that_learns_gets_the_cure(preset):
    config = make_config(preset, task="identity", weights="random", views="generator")
    assert (config.identity.centre_features, config.identity.age_weight) == (True, 0.1)
    assert config.selection.validations > 1


def test_a_chunk_never_holds_one_person_alone():
    members = list(np.arange(256).reshape(64, 4))
    people = people_batch(members, 256, 4, (0,), 0)[local_slots(256, 16).place] // 4
    assert {len(set(chunk)) for chunk in people.reshape(-1, 4)} == {4}
