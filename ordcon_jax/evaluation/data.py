"""A source, opened on every host, and how a run remembers it."""

import dataclasses
import os
from typing import Any, Protocol

import age_datasets.protocols
from age_datasets import SYNTHETIC, DataOptions, Faces, InputError
from age_datasets.files import as_path
from age_datasets.options import ProtocolName
from age_datasets.store import open_prepared, prepare
from age_datasets.tables import TABLE_SUFFIXES
from ordcon_jax.training import hosts


class SplitSettings(Protocol):
    @property
    def protocol(self) -> ProtocolName: ...
    @property
    def lists(self) -> tuple[str, ...]: ...
    @property
    def seed(self) -> int: ...
    @property
    def validation_fraction(self) -> float: ...


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    faces: Faces
    source: str
    options: DataOptions

    @classmethod
    def open(cls, source: str | os.PathLike[str], options: DataOptions | None = None) -> "Data":
        """Host 0 prepares the source while the others wait; only it needs to see the source."""
        reading = options = options or DataOptions()
        location = hosts.on_leader(lambda: prepare(source, reading))
        hosts.require_on_all(
            as_path(location).exists(),
            f"does not see the data that host 0 prepared in {location}: "
            "set TFDS_DATA_DIR to storage that all hosts share",
        )
        # Absolute, so that the run can be evaluated from any folder.
        if options.keep_people:
            options = dataclasses.replace(options, keep_people=str(as_path(options.keep_people)))
        absolute = SYNTHETIC if os.fspath(source) == SYNTHETIC else str(as_path(source))
        return cls(open_prepared(location), absolute, options)

    @classmethod
    def reopen(cls, record: dict[str, Any], source: str | None = None) -> "Data":
        """The data that a run's `record` describes, at `source` if it has moved."""
        data = cls.open(source or record["source"], DataOptions(**record["options"]))
        if changed := data.changes(record):
            raise InputError(
                f"{data.source} has changed in its {', '.join(changed)} since training: "
                "restore it, or name a set with --data"
            )
        return data

    def changes(self, record: dict[str, Any]) -> list[str]:
        now = self.faces.fingerprints
        return [part for part in now if record["fingerprints"][part] != now[part]]

    def protocol(self, settings: SplitSettings) -> age_datasets.protocols.Protocol:
        lists = settings.lists
        is_table = self.source.lower().endswith(TABLE_SUFFIXES)
        if not lists and is_table and settings.protocol in ("agedb", "lists"):
            lists = (self.source,)  # its own split column
        return age_datasets.protocols.Protocol(
            self.faces,
            settings.protocol,
            seed=settings.seed,
            validation_fraction=settings.validation_fraction,
            lists=lists,
        )

    def record(self, **more_fingerprints: str) -> dict[str, Any]:
        alignment = {"landmarks": self.faces.framing.landmarks}
        return {
            "source": self.source,
            "options": dataclasses.asdict(self.options),
            "dataset": self.faces.dataset,
            "fingerprints": self.faces.fingerprints | alignment | more_fingerprints,
        }
