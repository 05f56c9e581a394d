"""Orbax checkpoints of one replica, with a checksum so that a damaged one is passed over."""

import contextlib
import logging
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from age_datasets import InputError
from age_datasets.progress import say
from ordcon_jax.training import hosts

_KEPT = 2


class Checkpoints:
    """Nested dicts of arrays, by step. Every host must make the same calls."""

    def __init__(self, folder: epath.Path) -> None:
        self.folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        with _quiet():
            self._manager = ocp.CheckpointManager(folder, options=options)

    def save(self, step: int, arrays: dict[str, Any]) -> None:
        """Orbax writes to a side folder, and drops old steps only once the new one is whole."""
        parts = ocp.args.Composite(
            arrays=ocp.args.StandardSave(arrays),
            check=ocp.args.JsonSave({"crc32": hosts.from_leader(_checksum(arrays))}),
        )
        try:
            with _quiet():
                self._manager.save(step, args=parts, force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise InputError(
                f"cannot write a checkpoint to {self.folder} ({str(error)[:200]}): make room and "
                "run the same command again; earlier checkpoints are kept"
            ) from None

    def restore(self) -> tuple[int, dict[str, Any]] | None:
        """The newest sound checkpoint."""
        steps = sorted(self._manager.all_steps(), reverse=True)
        for tried, step in enumerate(steps):
            arrays = self._read(step)
            if hosts.from_all(arrays is not None).all() and arrays is not None:
                for damaged in steps[:tried]:
                    say(f"Checkpoint {damaged} is damaged; going on from {step}")
                    self._manager.delete(damaged)
                return step, arrays
        if steps:
            raise InputError(f"every checkpoint is damaged: delete {self.folder} to start again")
        return None

    def _read(self, step: int) -> dict[str, Any] | None:
        parts = ocp.args.Composite(arrays=ocp.args.StandardRestore(), check=ocp.args.JsonRestore())
        try:
            with _quiet():
                saved = self._manager.restore(step, args=parts)
            return (
                saved["arrays"] if _checksum(saved["arrays"]) == saved["check"]["crc32"] else None
            )
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None


def _checksum(arrays: dict[str, Any]) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Orbax logs advice about sharding, which does not apply, and errors that it also raises."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)
