"""The loop beside its checkpoints, its signals and its batches, and work on many rows."""

import json
import signal
import threading
import time
import tracemalloc

import jax
import numpy as np
import optax
import pytest
from flax import serialization

import ordcon_jax
from ordcon_jax.inference import batching
from ordcon_jax.inference.intake import Inputs
from ordcon_jax.training import predictions
from ordcon_jax.training.config import Operations
from ordcon_jax.training.engine.checkpoints import Checkpoints
from ordcon_jax.training.engine.loop import Stage, run_stages
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.engine.steps import Program, make_step, starting_state
from ordcon_jax.training.tasks.ordered import OrderedTask
from support import SMOKE, assert_trees_close, losses_in, made_up_table, weights


def counting(variables, batch, step):
    return {"loss": -variables["params"]["count"]}, {}


def counting_all(variables, batch, step):
    return {"loss": -variables["params"].sum()}, {}


def count_to(steps, folder, at_each, **operations):
    def batch(step):
        at_each(step)
        return {"rows": np.zeros(jax.local_device_count())}

    stage = Stage("only", steps, Program(counting, lambda: optax.sgd(1.0)), batch, rows=4)
    first = {"params": {"count": np.float32(0)}}
    return run_stages([stage], lambda: first, Run(folder), Operations(**operations))


def test_a_step_overwrites_none_of_the_arrays_that_it_began_from():
    program = Program(counting_all, lambda: optax.sgd(1.0), averaging=0.5)
    zeros = jax.numpy.zeros(4096)
    variables, batch = {"params": zeros}, {"rows": np.zeros(jax.local_device_count())}
    saved = serialization.to_state_dict(program.first_state(variables)) | {"average": zeros}
    for state in (starting_state(program, variables), starting_state(program, variables, saved)):
        assert make_step(program)(state, batch, np.int32(0))[0]["variables"]["params"].all()
        assert not zeros.any()


def test_the_steps_go_on_while_a_checkpoint_is_written(tmp_path, monkeypatch):
    reached, save, saved = threading.Event(), Checkpoints.save, {}

    def slow(self, step, arrays):
        assert reached.wait(60)
        saved[step] = int(arrays["variables"]["params"]["count"])
        save(self, step, arrays)

    monkeypatch.setattr(Checkpoints, "save", slow)
    count_to(30, tmp_path, lambda step: step == 25 and reached.set(), checkpoint_seconds=0)
    assert saved.keys() >= {1, 30}
    assert saved.keys().isdisjoint(range(2, 20))
    assert all(step == count for step, count in saved.items())


def test_the_log_tells_the_rate_the_speed_and_the_waiting(embeddings, cli, tmp_path):
    options = ("--learning-rate", 0.01, "--log-every", 1, "--finetune-steps", 0)
    cli.json("train", "--data", embeddings, *SMOKE, *options, "--out", tmp_path)
    assert "images/s" in cli.stderr
    assert "waiting for batches" in cli.stderr
    *lines, _ = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    rates, seconds = ([line[key] for line in lines] for key in ("learning_rate", "seconds"))
    assert (np.argmax(rates), max(rates)) == (2, pytest.approx(0.01))
    assert seconds == sorted(set(seconds))
    assert all(0 <= line["waiting_share"] <= 1 and line["images_per_second"] > 0 for line in lines)


def test_only_a_device_that_is_idle_counts_as_waiting(monkeypatch):
    from concurrent.futures import Future

    from ordcon_jax.training.engine import pace

    clock = [0.0]

    class Reading(Future):
        def result(self):
            clock[0] = max(clock[0], 10)

    class Loss:
        def is_ready(self):
            return clock[0] >= 7

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(pace.futures, "wait", lambda *_: clock.insert(0, clock[0] + 1))
    own = pace.Pace(rows=50)
    start = own.now()
    own.next_batch(Reading(), Loss())
    assert own.measured(start) == {"images_per_second": 5, "waiting_share": 0.3}


@pytest.mark.parametrize("interrupted", [1, 2, 4])
def test_a_signal_cuts_a_validation_short_and_resuming_repeats_it(
    interrupted, embeddings, cli, tmp_path, monkeypatch
):
    command = ("train", "--data", embeddings, *SMOKE, "--validations", 2, "--out")
    whole = cli.json(*command, tmp_path / "whole")
    validate, begun, ended = OrderedTask.validate, [], []

    def signalled(self, variables):
        begun.append(None)
        if len(begun) == interrupted:
            signal.raise_signal(signal.SIGTERM)
        return (validate(self, variables), ended.append(None))[0]

    monkeypatch.setattr(OrderedTask, "validate", signalled)
    step = {1: 10, 2: 20, 4: 25}[interrupted]
    assert f"stopped at step {step}:" in cli.error(*command, tmp_path / "cut")
    assert len(ended) == interrupted - 1
    assert cli.json(*command, tmp_path / "cut") == whole | {"resumed_from_step": step}
    assert losses_in(tmp_path / "cut") == losses_in(tmp_path / "whole")
    assert_trees_close(weights(tmp_path / "cut"), weights(tmp_path / "whole"), rtol=0)


def where_and_double(_, rows):
    return {"device": rows * 0 + jax.lax.axis_index("rows"), "double": 2 * rows}


def test_every_device_takes_a_share_of_many_rows():
    rows = np.arange(37)
    parts = batching.in_batches(where_and_double, (), lambda at: at + 100, rows, 4, "Testing")
    whole = batching.assembled(batching.in_order(parts), len(rows))
    assert whole["double"].tolist() == (2 * (rows + 100)).tolist()
    assert whole["device"].tolist() == (rows // 4 % 4).tolist()


def test_scoring_holds_the_features_of_one_block(monkeypatch):
    config = ordcon_jax.make_config("smoke", feature_width=512, pretrain_steps=1, finetune_steps=0)
    model = ordcon_jax.fit(*made_up_table(100), config=config)
    columns = made_up_table(60_000, seed=1)[0]
    monkeypatch.setattr(predictions, "_ROWS_AT_A_TIME", 2000)
    monkeypatch.setattr(predictions, "_MOST_DIV_ROWS", 10)
    tracemalloc.start()
    scores = predictions.score_rows(
        model, Inputs(columns, model.intake), np.arange(len(columns)), columns[:, 0]
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60_000 * 512 * 4 / 3
    np.testing.assert_allclose(
        scores["age"][::7000], model.predict(columns[::7000]).value, atol=1e-4
    )
    ranks = columns[::6000, 0].argsort().argsort()
    div = ordcon_jax.losses.divergence(model.embed(columns[::6000]), ranks)
    np.testing.assert_allclose(scores["div"], [div], atol=1e-4)


def test_a_source_of_rows_is_never_read_by_two_threads_at_once():
    columns, labels = made_up_table(80)

    class OpenFile:
        def __len__(self):
            return len(columns)

        def __getitem__(self, row):
            self.position = row
            time.sleep(1e-5)
            assert self.position == row
            return columns[row]

    ordcon_jax.fit(OpenFile(), labels, config=ordcon_jax.make_config("smoke", finetune_steps=0))
