"""A run's folder: what it holds, and who may write to it."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any, Literal

import jax

from age_datasets import DataOptions, InputError
from age_datasets.errors import StorageError, parsing
from age_datasets.storage.files import LOCK_FILE, as_path, is_vacant, partial_name, write_whole
from age_datasets.storage.records import checked, read_versioned, write_json
from ordcon_jax.inference.bundle import MODEL_FOLDER, RUN_FILE, SPLIT_FILE
from ordcon_jax.training.config import OPERATIONAL_FIELDS, Config, flag
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.locks import exclusive

RUN_FORMAT = 1


@dataclasses.dataclass(frozen=True)
class _StoredData:
    source: str
    options: DataOptions
    dataset: str
    fingerprints: dict[str, str]
    edition: int = 1


@dataclasses.dataclass(frozen=True)
class _Record:
    format_version: int
    kind: Literal["train", "crossval", "synthesize"]
    config: dict[str, Any]
    data: _StoredData


class Run:
    """The paths of a run, local or remote."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = as_path(folder)
        self.record_file = self.folder / RUN_FILE
        self.split_file = self.folder / SPLIT_FILE
        self.metrics_file = self.folder / "metrics.jsonl"
        self.result_file = self.folder / "result.json"
        self.scores_file = self.folder / "scores.npz"
        self.checkpoints = self.folder / "checkpoints"
        self.tensorboard = self.folder / "tensorboard"
        self.model = self.folder / MODEL_FOLDER

    def record(self) -> dict[str, Any]:
        if not self.record_file.exists():
            raise InputError(f"{self.folder} holds no run: give the --out folder of ordcon train")
        saved = read_versioned(self.record_file, RUN_FORMAT)
        with parsing(self.record_file):
            record = dataclasses.asdict(checked(_Record, saved))
            if record["kind"] != "synthesize":
                record["config"] = dataclasses.asdict(checked(Config, record["config"]))
        return record

    def record_if_any(self) -> dict[str, Any] | None:
        return hosts.on_leader(lambda: self.record() if self.record_file.exists() else None)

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
            except BaseException as error:
                if hosts.is_leader() and not isinstance(error, StorageError):
                    with contextlib.suppress(OSError):
                        self._withdraw()
                raise

    def _withdraw(self) -> None:
        """A run that failed before it saved anything must not block the corrected command."""
        preliminary = (self.split_file, self.metrics_file, self.record_file)
        own = {LOCK_FILE, *(path.name for path in (*preliminary, self.tensorboard))}
        if all(is_vacant(path) for path in self.folder.iterdir() if path.name not in own):
            for log in self.tensorboard.iterdir() if self.tensorboard.exists() else ():
                if log.name.startswith("events.out.tfevents."):
                    log.unlink()
            for path in preliminary:
                path.unlink(missing_ok=True)

    def _refuse_other_contents(self, record: dict[str, Any]) -> None:
        if self.record_file.exists():
            if differences := _differences(self.record(), record):
                raise InputError(
                    f"{self.folder} holds another run ({'; '.join(differences)}): "
                    "repeat its command to resume it, or choose another --out"
                )
        elif self.folder.exists() and not is_vacant(self.folder):
            raise InputError(f"{self.folder} exists and is not a run: choose a new or empty --out")

    def _check_shared(self) -> None:
        if jax.process_count() == 1:
            return
        token = hosts.from_leader(partial_name("shared"))
        probe = self.folder / token
        hosts.on_leader(lambda: write_whole(probe, b"shared?"))
        try:
            hosts.require_on_all(
                probe.exists(),
                f"does not see what host 0 writes to {self.folder}: "
                "put --out on storage that all hosts share, such as gs://",
            )
        finally:
            hosts.on_leader(probe.unlink)


def _differences(saved: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    if saved["kind"] != wanted["kind"]:
        return [f"it was made by ordcon {saved['kind']}"]
    differences = []
    for name, value in wanted["config"].items():
        before = saved["config"].get(name)
        before = tuple(before) if isinstance(before, list) else before
        if before != value and name not in OPERATIONAL_FIELDS:
            differences.append(f"{flag(name)} was {before}, and is now {value}")
    before, now = saved["data"]["fingerprints"], wanted["data"]["fingerprints"]
    if changed := [part for part in now if before.get(part, now[part]) != now[part]]:
        if parts := [part for part in changed if part != "init_from"]:
            differences.append(f"the data differs in its {', '.join(parts)}")
        if "init_from" in changed:
            differences.append("the model in --init-from has been replaced")
    return differences
