"""The trainer's own pre-training step, on random pixels."""

from collections.abc import Callable

import jax
import numpy as np

from ordcon_jax.training.config import Config
from ordcon_jax.training.engine.steps import keep_freed_memory, make_step, replicate
from ordcon_jax.training.examples import TrainingData
from ordcon_jax.training.tasks.ordered import AgeTask


def our_step(config: Config) -> Callable[[], float]:
    """Each call takes a step: reading, augmentation, the loss and the optimiser included."""
    keep_freed_memory()
    rng, rows = np.random.default_rng(0), np.arange(config.batch_size)
    images = rng.integers(256, size=(len(rows), 128, 128, 3), dtype=np.uint8)
    task = AgeTask(
        config, TrainingData(images, np.float32(rows % 101), rows.astype(str), rows, rows)
    )
    stage, variables = task.stages()[0], task.initialise()
    step, batch = make_step(stage.loss, stage.optimizer), stage.batch(0)
    state = replicate(
        jax.device_get(
            {"variables": variables, "optimizer": stage.optimizer.init(variables["params"])}
        )
    )

    def take() -> float:
        nonlocal state
        state, metrics = jax.block_until_ready(step(state, batch, np.int32(0)))
        return float(metrics["loss"])

    return take
