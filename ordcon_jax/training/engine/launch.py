"""Joining the processes of a many-host run. Imports JAX only when called."""

import dataclasses

from age_datasets import InputError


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
            )
        elif self.distributed:
            try:
                jax.distributed.initialize()
            except ValueError:
                raise InputError(
                    "found no TPU pod or Slurm job: give `coordinator`, `hosts` and `host_id`"
                ) from None
