"""A run's folder: what it holds, and who may write to it."""

import contextlib
import dataclasses
import os
import uuid
from collections.abc import Iterator
from typing import Any

import jax
from etils import epath

from age_datasets import InputError
from age_datasets.files import PARTIAL_SUFFIX, as_path, read_versioned, write_json, write_whole
from ordcon_jax.inference.bundle import MODEL_FOLDER, RUN_FILE
from ordcon_jax.training import hosts
from ordcon_jax.training.config import OPERATIONAL_FIELDS, flag
from ordcon_jax.training.locks import LOCK_FILE, exclusive

RUN_FORMAT = 1


class Run:
    """The paths of a run, local or remote."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = as_path(folder)
        self.record_file = self.folder / RUN_FILE
        self.split_file = self.folder / "split.json"
        self.metrics_file = self.folder / "metrics.jsonl"
        self.result_file = self.folder / "result.json"
        self.scores_file = self.folder / "scores.npz"
        self.checkpoints = self.folder / "checkpoints"
        self.model = self.folder / MODEL_FOLDER

    def record(self) -> dict[str, Any]:
        if not self.record_file.exists():
            raise InputError(f"{self.folder} holds no run: give the --out folder of ordcon train")
        return read_versioned(self.record_file, RUN_FORMAT)

    @contextlib.contextmanager
    def claimed(self, kind: str, config: Any, data: dict[str, Any]) -> Iterator[None]:
        """Start a run here, or take up the same one again. Anything else is left untouched.

        Args:
            kind: The command that the folder belongs to.
            config: A dataclass of settings.
            data: A description of the data, with "fingerprints" of its parts.
        """
        record = {
            "format_version": RUN_FORMAT,
            "kind": kind,
            "config": dataclasses.asdict(config),
            "data": data,
        }
        with contextlib.ExitStack() as held:

            def claim() -> None:
                self._refuse_other_contents(record)
                self.folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(exclusive(self.folder))
                self._refuse_other_contents(record)  # another may have come and gone
                write_json(self.record_file, record)

            hosts.on_leader(claim)
            try:
                self._check_shared()
                yield
            except InputError:
                if hosts.is_leader():
                    self._withdraw()
                raise

    def _withdraw(self) -> None:
        """A run that failed before it saved anything must not block the corrected command."""
        preliminary = (self.split_file, self.metrics_file, self.record_file)
        names = {path.name for path in self.folder.iterdir()} - {path.name for path in preliminary}
        saved = self.checkpoints.exists() and any(self.checkpoints.iterdir())
        folds = [self.folder / name for name in names - {LOCK_FILE, "checkpoints", "tensorboard"}]
        if saved or not all(map(_is_vacant, folds)):
            return
        for path in (*folds, self.checkpoints, self.folder / "tensorboard"):
            path.rmtree(missing_ok=True)
        for path in preliminary:
            path.unlink(missing_ok=True)

    def _refuse_other_contents(self, record: dict[str, Any]) -> None:
        if self.record_file.exists():
            if differences := _differences(self.record(), record):
                raise InputError(
                    f"{self.folder} holds another run ({'; '.join(differences)}): "
                    "repeat its command to resume it, or choose another --out"
                )
        elif self.folder.exists() and not _is_vacant(self.folder):
            raise InputError(f"{self.folder} exists and is not a run: choose a new or empty --out")

    def _check_shared(self) -> None:
        if jax.process_count() == 1:
            return
        token = hosts.from_leader(uuid.uuid4().hex)
        probe = self.folder / f".{token}{PARTIAL_SUFFIX}"
        hosts.on_leader(lambda: write_whole(probe, b"shared?"))
        try:
            hosts.require_on_all(
                probe.exists(),
                f"does not see what host 0 writes to {self.folder}: "
                "put --out on storage that all hosts share, such as gs://",
            )
        finally:
            hosts.on_leader(probe.unlink)


def _is_vacant(folder: epath.Path) -> bool:
    """A folder with nothing in it but a lock or an abandoned write."""
    return folder.is_dir() and all(
        path.name == LOCK_FILE or (path.name.startswith(".") and path.name.endswith(PARTIAL_SUFFIX))
        for path in folder.iterdir()
    )


def _differences(saved: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    if saved["kind"] != wanted["kind"]:
        return [f"it was made by ordcon {saved['kind']}"]
    differences = []
    for name, value in wanted["config"].items():
        before = saved["config"][name]
        before = tuple(before) if isinstance(before, list) else before
        if before != value and name not in OPERATIONAL_FIELDS:
            differences.append(f"{flag(name)} was {before}, and is now {value}")
    before, now = saved["data"]["fingerprints"], wanted["data"]["fingerprints"]
    if changed := [part for part in now if before.get(part) != now[part]]:
        differences.append(f"the data differs in its {', '.join(changed)}")
    return differences
