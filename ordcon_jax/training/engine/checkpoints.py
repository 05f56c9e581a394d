"""Orbax checkpoints of one replica, with a checksum so that a damaged one is passed over.

Orbax works in a scratch folder, on one host. A finished step is then renamed or uploaded into
place, so Orbax never lists or deletes anything in the run, and reading changes nothing there.
"""

import contextlib
import dataclasses
import functools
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
from age_datasets.errors import StorageError
from age_datasets.progress import log, without_absl_logs
from age_datasets.results import Json
from age_datasets.sources.listing import list_files
from age_datasets.storage.buckets import BucketPath
from age_datasets.storage.files import PARTIAL_SUFFIX, as_path, is_partial
from age_datasets.storage.formats import Arrays, Format
from age_datasets.storage.guards import confirm_change
from age_datasets.storage.records import write_json
from ordcon_jax.training.engine import hosts

_MANIFEST = "uploaded.json"
# Either is written last. A run that was copied into a bucket has only Orbax's.
_MARKS = (_MANIFEST, "commit_success.txt")
# All that a step's folder gets from us, in the order of deletion.
_OWN_FILES, _OWN_FOLDERS = (*_MARKS, "_CHECKPOINT_METADATA"), ("check", "arrays")


@dataclasses.dataclass(frozen=True)
class _Check:
    crc32: int


def _from_format_1(check: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """It named the ordered features' layers after age."""
    names = {"age": "ordered", "age_head": "head"}

    def renamed(tree: Any) -> Any:
        is_dict = isinstance(tree, dict)
        return {names.get(k, k): renamed(v) for k, v in tree.items()} if is_dict else tree

    return check, renamed(arrays)


_CHECKPOINT = Format(_Check, (_from_format_1,))


def open_checkpoints(folder: epath.Path) -> "Checkpoints":
    folder = as_path(folder)
    return (_Uploaded if isinstance(folder, BucketPath) else Checkpoints)(folder)


class Checkpoints:
    """Nested dicts of arrays, by step, on a file system. One host saves, and all restore."""

    def __init__(self, folder: epath.Path) -> None:
        self.folder = folder
        self._last_sound: int | None = None

    def save(self, step: int, arrays: dict[str, Any]) -> None:
        """Once the new step is whole, the older ones go, except for the last sound one."""
        parts = ocp.args.Composite(
            arrays=ocp.args.StandardSave(arrays),
            check=ocp.args.JsonSave(_CHECKPOINT.pack(_Check(_checksum(arrays)))),
        )
        self._save(step, parts)
        self._last_sound = step

    def restore(self) -> tuple[int, dict[str, Any]] | None:
        """The newest sound checkpoint. One that cannot be fetched is an error, and not damage."""
        steps = hosts.on_leader(self.steps)[::-1]
        for step in steps:
            arrays = hosts.on_each(functools.partial(self._sound_arrays, step))
            if hosts.from_all(arrays is not None).all() and arrays is not None:
                self._last_sound = step
                return step, arrays
            log.warning(f"Checkpoint {step} is damaged, and is passed over")
        if steps:
            raise InputError(f"every checkpoint is damaged: delete {self.folder} to start again")
        return None

    def peek(self) -> dict[str, Any] | None:
        """The newest checkpoint, if it is sound."""
        steps = self.steps()
        return self._sound_arrays(steps[-1]) if steps else None

    def steps(self) -> list[int]:
        """The steps that were written to the end, in ascending order."""
        return sorted(step for step, names in self._own_names().items() if self._is_whole(names))

    def _own_names(self) -> dict[int, set[str]]:
        """What is ours in each step's folder."""
        folders = self.folder.iterdir() if self.folder.exists() else ()
        return {
            int(folder.name): {path.name for path in folder.iterdir()}
            & {*_OWN_FILES, *_OWN_FOLDERS}
            for folder in folders
            if folder.name.isdecimal() and str(int(folder.name)) == folder.name and folder.is_dir()
        }

    def _save(self, step: int, parts: ocp.args.Composite) -> None:
        try:
            with self._scratch() as scratch, _manager(scratch) as manager:
                manager.save(step, args=parts, force=True)
                before = self._own_names()
                confirm_change(self.folder)
                self._delete(step, before.get(step, set()))
                self._publish(Path(scratch, str(step)), self.folder / str(step))
        except (InputError, StorageError):
            raise
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise InputError(
                f"cannot write a checkpoint to {self.folder} ({str(error)[:200]}): make room and "
                "run the same command again; earlier checkpoints are kept"
            ) from None
        for older, names in before.items():
            if older < step and older != self._last_sound:
                self._delete(older, names)

    def _delete(self, step: int, names: set[str]) -> None:
        folder = self.folder / str(step)
        for name in filter(names.__contains__, _OWN_FILES):
            (folder / name).unlink(missing_ok=True)
        for name in filter(names.__contains__, _OWN_FOLDERS):
            (folder / name).rmtree(missing_ok=True)
        if names and not any(folder.iterdir()):
            folder.rmtree(missing_ok=True)

    def _sound_arrays(self, step: int) -> dict[str, Any] | None:
        with tempfile.TemporaryDirectory() as scratch:
            fetched = Path(scratch, str(step))
            self._fetch(self.folder / str(step), fetched)
            if (arrays := _restored(scratch, step)) is not None:
                return arrays
            # Orbax reports a failing disk just as it reports damage. A plain read tells them apart.
            for name in list_files(fetched):
                (fetched / name).read_bytes()
            return _restored(scratch, step)

    def _is_whole(self, names: set[str]) -> bool:
        return bool(names)  # it was renamed into place

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        confirm_change(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        for abandoned in self.folder.iterdir():
            if is_partial(abandoned.name) and abandoned.is_dir():
                abandoned.rmtree()
        return tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", self.folder)

    def _publish(self, written: Path, target: Any) -> None:
        written.rename(target)

    def _fetch(self, source: Any, target: Path) -> None:
        target.symlink_to(source)


class _Uploaded(Checkpoints):
    """In an object store."""

    def _is_whole(self, names: set[str]) -> bool:
        return not names.isdisjoint(_MARKS)

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory()

    def _publish(self, written: Path, target: BucketPath) -> None:
        names = sorted(list_files(written), key=lambda name: name in _MARKS)
        for name in names:
            (target / name).upload(written / name)
        write_json(target / _MANIFEST, names)

    def _fetch(self, source: BucketPath, target: Path) -> None:
        source.download_tree(target)


def _restored(scratch: str, step: int) -> dict[str, Any] | None:
    parts = ocp.args.Composite(arrays=ocp.args.StandardRestore(), check=ocp.args.JsonRestore())
    try:
        with _manager(scratch) as manager:
            saved = manager.restore(step, args=parts)
        if _checksum(saved["arrays"]) != saved["check"]["crc32"]:
            return None
        check = {"format_version": 1} | saved["check"]  # which did not say so
        return _CHECKPOINT.unpack(check, saved["arrays"], scratch)[1]
    except MemoryError:
        raise
    except Exception:  # Orbax raises a bare Exception for a chunk that it cannot read
        return None


@contextlib.contextmanager
def _manager(scratch: str) -> Iterator[ocp.CheckpointManager]:
    """A manager that only this host uses."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=own, active_processes={own}, barrier_sync_key_prefix=f"host{own}"
    )
    options = ocp.CheckpointManagerOptions(
        create=False, enable_async_checkpointing=False, multiprocessing_options=alone
    )
    with without_absl_logs():
        yield ocp.CheckpointManager(scratch, options=options)


def _checksum(arrays: dict[str, Any]) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
