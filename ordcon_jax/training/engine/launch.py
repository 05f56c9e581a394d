"""Joining the processes of a many-host run. Imports JAX only when called."""

import dataclasses
import os
import re
from collections.abc import Mapping

from age_datasets import InputError

_SILENCE_SECONDS = 20  # after which a host counts as killed


@dataclasses.dataclass(frozen=True)
class Cluster:
    """How this process finds other hosts. By default it runs alone, and looks for nobody."""

    distributed: bool = False
    """Join a TPU pod or a Slurm job, which JAX detects."""
    coordinator: str | None = None
    """By hand: host 0's address and a free port, the same on every host."""
    hosts: int | None = None
    """By hand: the number of processes."""
    host_id: int | None = None
    """By hand: this process's number, from 0."""

    def join(self) -> None:
        """Call before JAX computes anything."""
        import jax

        # It would take SIGTERM for itself, and the trainer does not ask it.
        jax.config.update("jax_enable_preemption_service", False)
        if self.coordinator or self.hosts is not None or self.host_id is not None:
            if not self.coordinator or self.host_id not in range(self.hosts or 0):
                raise InputError(
                    "give a `coordinator` HOST:PORT, N `hosts` and a `host_id` below N"
                )
            jax.distributed.initialize(
                self.coordinator,
                self.hosts,
                self.host_id,
                coordinator_bind_address=self.coordinator,
                cluster_detection_method="deactivate",
                heartbeat_timeout_seconds=_SILENCE_SECONDS,
            )
        elif self.distributed:
            gpus = slurm_gpus(os.environ)
            try:
                jax.distributed.initialize(
                    local_device_ids=gpus, heartbeat_timeout_seconds=_SILENCE_SECONDS
                )
            except ValueError:
                raise InputError(
                    "found no TPU pod or Slurm job: give `coordinator`, `hosts` and `host_id`"
                ) from None


def slurm_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Which of its visible GPUs a Slurm task takes. Empty means all, and None leaves it to JAX.

    JAX takes only the GPU with the task's number on its node. That one is not there if Slurm has
    bound the task to its own, and is too few if the task has several.
    """
    layout = environment.get("SLURM_STEP_TASKS_PER_NODE")
    if not layout or environment.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)  # 8(x2),4 stands for 8, 8 and 4
    by_node = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
    tasks = by_node[int(environment["SLURM_NODEID"])]
    if tasks == 1 or "SLURM_GPUS_PER_TASK" in environment:
        return []
    listed = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    if not listed:
        return None
    visible = len(listed.split(","))
    if visible < tasks:  # bound in another way, such as by --gpu-bind
        return []
    if visible % tasks:
        raise InputError(
            f"{tasks} Slurm tasks cannot share this node's {visible} GPUs evenly: start one task a "
            "node, or one a GPU"
        )
    each, own = visible // tasks, int(environment["SLURM_LOCALID"])
    return list(range(own * each, (own + 1) * each))
