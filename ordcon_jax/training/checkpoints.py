"""Orbax checkpoints of one replica, with a checksum so that a damaged one is passed over."""

import contextlib
import functools
import logging
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from age_datasets import InputError
from age_datasets.files import copy_files, is_remote, read_json, write_json
from age_datasets.photos import list_files
from age_datasets.progress import say
from ordcon_jax.training import hosts

_KEPT = 2
_MANIFEST = "uploaded.json"


def open_checkpoints(folder: epath.Path) -> "Checkpoints":
    return (_Uploaded if is_remote(folder) else Checkpoints)(folder)


class Checkpoints:
    """Nested dicts of arrays, by step, on a file system. Every host must make the same calls."""

    def __init__(self, folder: epath.Path) -> None:
        self.folder = folder

    def save(self, step: int, arrays: dict[str, Any]) -> None:
        """Old steps are dropped only once the new one is whole."""
        parts = ocp.args.Composite(
            arrays=ocp.args.StandardSave(arrays),
            check=ocp.args.JsonSave({"crc32": hosts.from_leader(_checksum(arrays))}),
        )
        try:
            with _quiet():
                self._write(step, parts)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise InputError(
                f"cannot write a checkpoint to {self.folder} ({str(error)[:200]}): make room and "
                "run the same command again; earlier checkpoints are kept"
            ) from None

    def restore(self) -> tuple[int, dict[str, Any]] | None:
        """The newest sound checkpoint."""
        steps = sorted(self._steps(), reverse=True)
        for tried, step in enumerate(steps):
            arrays = self._sound_arrays(step)
            if hosts.from_all(arrays is not None).all() and arrays is not None:
                for damaged in steps[:tried]:
                    say(f"Checkpoint {damaged} is damaged; going on from {step}")
                    self._delete(damaged)
                return step, arrays
        if steps:
            raise InputError(f"every checkpoint is damaged: delete {self.folder} to start again")
        return None

    def peek(self) -> dict[str, Any] | None:
        """The newest checkpoint if it is sound, for a reader that must change nothing."""
        steps = self._steps()
        return self._sound_arrays(max(steps)) if steps else None

    def _sound_arrays(self, step: int) -> dict[str, Any] | None:
        parts = ocp.args.Composite(arrays=ocp.args.StandardRestore(), check=ocp.args.JsonRestore())
        try:
            with _quiet():
                saved = self._read(step, parts)
            sound = _checksum(saved["arrays"]) == saved["check"]["crc32"]
        except (PermissionError, ConnectionError, TimeoutError, MemoryError):
            raise  # these say nothing about the checkpoint
        except Exception:  # Orbax raises a bare Exception for a chunk that it cannot read
            return None
        return saved["arrays"] if sound else None

    @functools.cached_property
    def _manager(self) -> ocp.CheckpointManager:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        with _quiet():
            return ocp.CheckpointManager(self.folder, options=options)

    def _steps(self) -> list[int]:
        return list(self._manager.all_steps())

    def _write(self, step: int, parts: ocp.args.Composite) -> None:
        self._manager.save(step, args=parts, force=True)

    def _read(self, step: int, parts: ocp.args.Composite) -> Any:
        return self._manager.restore(step, args=parts)

    def _delete(self, step: int) -> None:
        self._manager.delete(step)


class _Uploaded(Checkpoints):
    """In an object store. Orbax works in local scratch space and epath moves its files, so any
    scheme that epath knows will do. A step counts once its manifest, which goes last, is there."""

    def _steps(self) -> list[int]:
        folders = self.folder.iterdir() if self.folder.exists() else ()
        return [int(folder.name) for folder in folders if (folder / _MANIFEST).exists()]

    def _write(self, step: int, parts: ocp.args.Composite) -> None:
        with _scratch_manager() as manager:
            if hosts.is_leader():
                manager.save(step, args=parts, force=True)
            hosts.on_leader(lambda: self._upload(manager.directory / str(step), step))

    def _upload(self, local: epath.Path, step: int) -> None:
        names, target = list_files(Path(local)), self.folder / str(step)
        copy_files(names, local, target)
        write_json(target / _MANIFEST, names)
        kept = [str(number) for number in sorted(self._steps())[-_KEPT:]]
        for folder in self.folder.iterdir():
            if folder.name not in kept:
                _remove(folder)

    def _read(self, step: int, parts: ocp.args.Composite) -> Any:
        source = self.folder / str(step)
        with _scratch_manager() as manager:
            copy_files(read_json(source / _MANIFEST), source, manager.directory / str(step))
            manager.reload()
            return manager.restore(step, args=parts)

    def _delete(self, step: int) -> None:
        hosts.on_leader(lambda: _remove(self.folder / str(step)))


def _remove(folder: epath.Path) -> None:
    (folder / _MANIFEST).unlink(missing_ok=True)
    folder.rmtree(missing_ok=True)


@contextlib.contextmanager
def _scratch_manager() -> Iterator[ocp.CheckpointManager]:
    """A manager that only this host uses."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=own, active_processes={own}, barrier_sync_key_prefix=f"host{own}"
    )
    options = ocp.CheckpointManagerOptions(
        create=False, enable_async_checkpointing=False, multiprocessing_options=alone
    )
    with tempfile.TemporaryDirectory() as scratch:
        yield ocp.CheckpointManager(scratch, options=options)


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
