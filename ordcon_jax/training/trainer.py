"""The one trainer: from a recipe and examples to a model."""

import dataclasses

from age_datasets.progress import log
from age_datasets.results import if_known
from ordcon_jax.inference.flax_models import FlaxModel
from ordcon_jax.training.chunking import fit_chunks, naming_the_cure
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.loop import Outcome, run_stages
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.examples import Examples
from ordcon_jax.training.frozen import FrozenTrunk
from ordcon_jax.training.glances import write_glances
from ordcon_jax.training.presets import Recipe
from ordcon_jax.training.tasks import TASKS
from ordcon_jax.training.tasks.base import PRETRAIN, Task, precision_of


@dataclasses.dataclass(frozen=True)
class Course:
    """How training went.

    Attributes:
        steps: Those planned for both stages. `patience` may have left some out.
        chosen_step: After which the model had its best validation.
        validation: Its scores there.
        readout: The kind that validation chose, for an ordered label.
    """

    steps: int
    batch_size: int
    chosen_step: int
    validation: dict[str, float]
    training_median: float | None
    readout: str | None = if_known()
    resumed_from_step: int = 0


def train_model(
    recipe: Recipe,
    examples: Examples,
    run: Run | None,
    parent: FlaxModel | None,
    *,
    is_new: bool = True,
) -> tuple[FlaxModel, Course]:
    """Train in a `run` that has been claimed, or without writing anything.

    Args:
        parent: The model of `init_from`.
        is_new: False for a run that began under laxer rules, and must be allowed to finish.
    """
    if hosts.is_leader():
        log.info(f"Training in {precision_of(recipe)} on {hosts.devices()}")
    frozen = FrozenTrunk.if_asked(recipe, examples, parent)
    given = frozen.for_adapter() if frozen else (recipe, examples, parent)
    task = TASKS[recipe.config.task](*given)
    if is_new:
        task.check_promises()
    with naming_the_cure(task):
        fit_chunks(task, run)
        outcome = run_stages(task.stages(), task.initialise, run, recipe.config.operations)
        model = task.finish(outcome.variables, run)
        if run:
            hosts.on_leader(lambda: _keep_glances(task, outcome, run))
    model = frozen.under(model) if frozen else model
    scores = ", ".join(f"{name} {value:.4g}" for name, value in model.details.validation.items())
    if hosts.is_leader():
        log.info(f"Step {outcome.chosen_step} gives the model, with validation {scores}")
    return model, Course(
        sum(length.steps for length in task.lengths.values()),
        task.lengths[PRETRAIN].batch_size,
        outcome.chosen_step,
        model.details.validation,
        model.details.data.label_median,
        model.details.readout,
        outcome.resumed_from_step,
    )


def _keep_glances(task: Task, outcome: Outcome, run: Run) -> None:
    """Those on the way to the model, and one at the model itself."""
    seen = {int(step): one for step, one in outcome.glances.items()}
    seen = {step: one for step, one in sorted(seen.items()) if step < outcome.chosen_step}
    seen[outcome.chosen_step] = task.glance(outcome.variables)
    write_glances(run, seen, task.examples.labels[task.glanced])
