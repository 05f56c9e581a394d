"""The tasks: which stages, batches and losses, what validates them, and which model results."""

from ordcon_jax.training.tasks.base import Task
from ordcon_jax.training.tasks.identity import IdentityTask
from ordcon_jax.training.tasks.ordered import OrderedTask

TASKS: dict[str, type[Task]] = {"ordered": OrderedTask, "identity": IdentityTask}
