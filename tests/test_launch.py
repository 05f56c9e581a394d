"""What a run takes of its devices. No GPU or Slurm is involved: only their settings are."""

import re

import jax
import numpy as np
import pytest

from age_datasets import InputError
from ordcon_jax.training.engine.launch import slurm_gpus
from ordcon_jax.training.engine.steps import make_step
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.presets import Situation, make_config, resolve
from ordcon_jax.training.tasks.ordered import OrderedTask
from support import UNTRAINED


def task_of(layout, visible, node=0, **more):
    return more | {
        "SLURM_STEP_TASKS_PER_NODE": layout,
        "SLURM_NODEID": str(node),
        "SLURM_LOCALID": "1",
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(visible))),
    }


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        (task_of("8(x2)", 8), [1]),
        (task_of("8(x2),2", 8, node=2), [4, 5, 6, 7]),
        (task_of("1(x4)", 8, node=3), []),
        (task_of("8", 1, SLURM_GPUS_PER_TASK="1"), []),
        (task_of("2", 4, SLURM_GPUS_PER_TASK="4"), []),
        (task_of("8", 1), []),
        (task_of("8", 0), None),
        (task_of("1", 8, JAX_LOCAL_DEVICE_IDS="3"), None),
        ({}, None),
    ],
)
def test_slurm_tasks_use_every_gpu_once(environment, gpus):
    assert slurm_gpus(environment) == gpus


def test_gpus_that_would_be_left_idle_are_refused():
    with pytest.raises(InputError, match="3 Slurm tasks"):
        slurm_gpus(task_of("3", 8))


def test_float32_asks_for_full_precision_in_every_product():
    images, rows = np.zeros((8, 32, 32, 3), np.uint8), np.arange(8)
    examples = Examples(images, rows * 5.0, rows.astype(str), rows[:6], rows[6:])
    config = make_config("smoke", precision="float32", objective="l1")
    task = OrderedTask(resolve(config, Situation()), examples)
    stage = task.stages()[0]
    variables = jax.eval_shape(lambda: task.learner.random_variables(0, "uint8", 0))
    variables["constants"]["label_values"] = np.float32(task.label_values)
    state = jax.eval_shape(stage.program.first_state, variables)
    text = make_step(stage.program).lower(state, stage.batch(0), np.int32(0)).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert len(products) > 20
    assert all("HIGHEST" in product for product in products)


def test_a_run_names_its_devices(embeddings, capsys, tmp_path):
    from ordcon_jax.cli import main

    main(["train", "--data", str(embeddings), *map(str, UNTRAINED), "--out", str(tmp_path)])
    assert "Training in float32 on 4 cpu devices" in capsys.readouterr().err
