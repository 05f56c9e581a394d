"""A run's folder: what it holds, and who may write to it."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import jax

from age_datasets import DataOptions, InputError
from age_datasets.errors import Damaged, StorageError
from age_datasets.results import Json, as_json
from age_datasets.storage.files import (
    LOCK_FILE,
    LOCK_FILES,
    as_path,
    is_remote,
    is_vacant,
    partial_name,
    write_whole,
)
from age_datasets.storage.formats import Arrays, Format
from age_datasets.storage.locks import exclusive
from ordcon_jax.inference.bundle import MODEL_FOLDER, RUN_FILE, SPLIT_FILE
from ordcon_jax.settings import build, flat, flat_fields, only
from ordcon_jax.training.config import Operations, PresetName
from ordcon_jax.training.config_file import config_text
from ordcon_jax.training.engine import hosts

Kind = Literal["train", "crossval", "synthesize", "fit"]
Settings = TypeVar("Settings")

# Of the rules by which a source is read, fingerprinted and split.
EDITION = 2

_REPLACED = {
    "init_from": "the model in `init_from` has been replaced",
    "trunk": "the trunk differs",
    "objective": "the objective differs",
    "label": "the label is described otherwise",
}


@dataclasses.dataclass(frozen=True)
class StoredData:
    """How a run remembers its data. A run of `fit` has no source."""

    source: str
    options: DataOptions
    dataset: str
    fingerprints: dict[str, str]
    edition: int = EDITION


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """`config` has every setting by its flat name. Format 1 did not store the preset."""

    kind: Kind
    config: Json
    data: StoredData
    preset: PresetName | None = None


def _from_format_1(saved: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    return saved | {"data": saved["data"] | {"edition": 1}}, arrays


_RUN = Format(RunRecord, (_from_format_1,))


def _record(kind: Kind, config: Any, data: StoredData) -> RunRecord:
    return RunRecord(kind, as_json(flat(config)), data, getattr(config, "preset", None))


class Run:
    """The paths of a run, local or remote."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = as_path(folder)
        self.record_file = self.folder / RUN_FILE
        self.split_file = self.folder / SPLIT_FILE
        self.config_file = self.folder / "config.toml"
        self.predictions_file = self.folder / "predictions.csv"
        self.metrics_file = self.folder / "metrics.jsonl"
        self.result_file = self.folder / "result.json"
        self.scores_file = self.folder / "scores.npz"
        self.glances_file = self.folder / "feature_space.npz"
        self.chunks_file = self.folder / "chunks.json"
        self.checkpoints = self.folder / "checkpoints"
        self.tensorboard = self.folder / "tensorboard"
        self.model = self.folder / MODEL_FOLDER

    def record(self) -> RunRecord:
        if not self.record_file.exists():
            raise InputError(f"{self.folder} holds no run: give the `out` folder of one")
        return _RUN.read(self.record_file)

    def record_if_any(self) -> RunRecord | None:
        saved = hosts.on_leader(lambda: self.record_file.exists() and _RUN.pack(self.record()))
        return _RUN.unpack(saved, {}, self.record_file)[0] if saved else None

    def settings(self, form: type[Settings], record: RunRecord | None = None) -> Settings:
        """The stored config. A setting that it lacks takes the value from before it existed."""
        record = record or self.record()
        try:
            config: Any = build(form, only(form, record.config))
        except InputError:
            raise Damaged(f"{self.record_file} was edited: restore it from a copy") from None
        return dataclasses.replace(config, preset=record.preset) if record.preset else config

    def settings_if_any(self, form: type[Settings], kind: Kind) -> Settings | None:
        record = self.record_if_any()
        return self.settings(form, record) if record and record.kind == kind else None

    @contextlib.contextmanager
    def claimed(self, kind: Kind, config: Any, data: StoredData) -> Iterator[None]:
        """Start a run here, or take up the same one again. Anything else is left untouched."""
        record = _record(kind, config, data)
        text = config_text(kind, record.preset, data.source, data.options, record.config)
        with contextlib.ExitStack() as held:

            def claim() -> None:
                self._refuse_other_contents(record, type(config))
                self.folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(exclusive(self.folder))
                self._refuse_other_contents(record, type(config))  # another may have come and gone
                _RUN.write(self.record_file, record)
                if not self.config_file.exists():
                    write_whole(self.config_file, text.encode(errors="replace"))

            def give_up() -> None:
                if hosts.is_leader():
                    with contextlib.suppress(OSError):
                        self._withdraw()
                held.close()

            hosts.on_leader(claim)
            try:
                with hosts.if_cut_short(give_up):
                    self._check_shared()
                    yield
            except BaseException as error:
                if not isinstance(error, StorageError):
                    give_up()
                raise

    def check_claim(self, kind: Kind, config: Any, data: StoredData) -> None:
        """Raise whatever `claimed` would, and leave the folder as it was."""
        with contextlib.ExitStack() as held:

            def rehearse() -> None:
                self._refuse_other_contents(_record(kind, config, data), type(config))
                if not is_remote(self.folder):
                    for path in reversed((self.folder, *self.folder.parents)):
                        if not path.exists():
                            path.mkdir()
                            held.callback(path.rmdir)
                    if not (lock := self.folder / LOCK_FILE).exists():
                        held.callback(lock.unlink, missing_ok=True)
                held.enter_context(exclusive(self.folder))

            hosts.on_leader(rehearse)
            self._check_shared()

    def _withdraw(self) -> None:
        """A run that failed before it saved anything must not block the corrected command."""
        notes = self.split_file, self.chunks_file, self.metrics_file
        preliminary = (*notes, self.config_file, self.record_file)
        own = {*LOCK_FILES, *(path.name for path in (*preliminary, self.tensorboard))}
        if all(is_vacant(path) for path in self.folder.iterdir() if path.name not in own):
            for log in self.tensorboard.iterdir() if self.tensorboard.exists() else ():
                if log.name.startswith("events.out.tfevents."):
                    log.unlink()
            for path in preliminary:
                path.unlink(missing_ok=True)

    def _refuse_other_contents(self, record: RunRecord, form: type) -> None:
        if self.record_file.exists():
            if differences := self._differences(record, form):
                raise InputError(
                    f"{self.folder} holds another run ({'; '.join(differences)}): "
                    "repeat its command to resume it, or choose another `out`"
                )
        elif self.folder.exists() and not is_vacant(self.folder):
            raise InputError(f"{self.folder} exists and is not a run: choose a new or empty `out`")

    def _differences(self, wanted: RunRecord, form: type) -> list[str]:
        saved = self.record()
        if saved.kind != wanted.kind:
            return [
                f"it was made by {'ordcon_jax.' if saved.kind == 'fit' else 'ordcon '}{saved.kind}"
            ]
        before = saved.config | as_json(flat(self.settings(form, saved)))
        before["preset"], now = (
            saved.preset or wanted.preset,
            wanted.config | {"preset": wanted.preset},
        )
        if before.get("chunk_size") == "auto":  # its choice may not fit the devices after all
            del before["chunk_size"]
        differences = [
            f"`{name}` was {value}, and is now {now.get(name, 'unknown')}"
            for name, value in before.items()
            if value != now.get(name) and name not in flat_fields(Operations)
        ]
        hashes = wanted.data.fingerprints
        changed = [
            part for part, own in hashes.items() if saved.data.fingerprints.get(part, own) != own
        ]
        if saved.data.options.label_name != wanted.data.options.label_name:
            differences.append(f"`label` was {saved.data.options.label_name}")
        if parts := [part for part in changed if part not in _REPLACED]:
            differences.append(f"the data differs in its {', '.join(parts)}")
        return differences + [_REPLACED[part] for part in changed if part in _REPLACED]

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
                "put `out` on storage that all hosts share, such as gs://",
            )
        finally:
            hosts.on_leader(probe.unlink)
