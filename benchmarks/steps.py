"""The trainer's own pre-training step, on random pixels."""

from collections.abc import Callable

import jax
import numpy as np

from ordcon_jax import Config
from ordcon_jax.cli.process import keep_freed_memory
from ordcon_jax.training.engine.steps import make_step, starting_state
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.presets import Situation, resolve
from ordcon_jax.training.tasks import OrderedTask


def our_step(config: Config) -> Callable[[], float]:
    """Each call takes a step: augmentation, the loss and the optimiser included."""
    keep_freed_memory()
    rng, rows = np.random.default_rng(0), np.arange(config.pretraining.batch_size)
    framing = config.framing
    images = rng.integers(256, size=(len(rows), framing.size, framing.size, 3), dtype=np.uint8)
    examples = Examples(images, rows % 101.0, rows.astype(str), rows, rows, framing=framing)
    task = OrderedTask(resolve(config, Situation()), examples)
    stage = task.stages()[0]
    step = make_step.__wrapped__(stage.program)  # never a shared one
    batch = jax.device_put(stage.batch(0))  # training sends the next batch during a step
    state = starting_state(stage.program, task.initialise())

    def take() -> float:
        nonlocal state
        state, metrics = jax.block_until_ready(step(state, batch, np.int32(0)))
        return float(metrics["loss"])

    return take
