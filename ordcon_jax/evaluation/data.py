"""A source, opened on every host, and how a run remembers it."""

import contextlib
import dataclasses
import os
from typing import Any, get_args

from age_datasets import SYNTHETIC, DataOptions, Faces, Framing, InputError
from age_datasets.options import DatasetName, FirstEdition
from age_datasets.results import Json
from age_datasets.sources import first_edition
from age_datasets.sources.source import absolute_source
from age_datasets.storage.files import as_path
from age_datasets.store import open_prepared, prepare
from ordcon_jax.labels import label_named
from ordcon_jax.settings import build, flat
from ordcon_jax.training.engine import hosts
from ordcon_jax.training.engine.run import EDITION, Run, StoredData
from ordcon_jax.training.presets import InputKind, Situation, preset_reading

_KINDS: dict[str, InputKind] = {SYNTHETIC: "drawn", "embeddings": "embeddings", "numbers": "table"}


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    """`edition` is 1 where the data serves a run that the first release began."""

    faces: Faces
    source: str
    options: DataOptions
    edition: int = EDITION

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
        faces = hosts.on_each(lambda: open_prepared(location, source, reading))
        return cls(faces, absolute_source(source), options)

    @classmethod
    def open_for(
        cls,
        out: str | os.PathLike[str],
        source: str | None,
        stated: Json,
        preset: str | None = None,
    ) -> "Data":
        """The source as the run in `out`, if there is one yet, has read it.

        That run's own source and options, or else the preset's, stand for any not `stated`.
        """
        record = Run(out).record_if_any()
        stored = record.data if record and record.data.source else None
        options = build(
            DataOptions, (flat(stored.options) if stored else preset_reading(preset)) | stated
        )
        return cls._open_as(stored, source or (stored.source if stored else SYNTHETIC), options)

    @classmethod
    def reopen(cls, stored: StoredData, source: str | None = None) -> "Data":
        """The data that a run's record describes, at `source` if it has moved."""
        data = cls._open_as(stored, source or stored.source, stored.options)
        if changed := data.changes(stored):
            raise InputError(
                f"{data.source} has changed in its {', '.join(changed)} since training: "
                "restore it, or name a set with `data`"
            )
        return data

    @classmethod
    def _open_as(cls, stored: StoredData | None, source: str, options: DataOptions) -> "Data":
        try:
            return cls.open(source, options).as_stored(stored)
        except InputError:
            if stored and (first := cls._first_edition(stored, source, options)):
                return first
            raise

    def as_stored(self, stored: StoredData | None) -> "Data":
        """With a run's own detector, unless another was stated. For a run of the first release,
        the rows and labels that it had from this source."""
        is_open = self.options.landmarks == "auto"
        if stored and is_open and stored.options.framing != self.options.framing:
            options = dataclasses.replace(self.options, landmarks=stored.options.landmarks)
            return self._open_as(stored, self.source, options)
        if not stored or stored.edition != 1:
            return self
        same = dataclasses.replace(self, edition=1)
        if not same.changes(stored):
            return same
        return self._first_edition(stored, self.source, self.options) or same

    @classmethod
    def _first_edition(cls, stored: StoredData, source: str, options: DataOptions) -> "Data | None":
        layout: Any = stored.dataset if stored.dataset in get_args(DatasetName) else None
        with contextlib.suppress(InputError):
            if stored.edition == 1 and not options.person_column and options.is_of_ages:
                data = cls.open(source, FirstEdition(**vars(options) | {"dataset": layout}))
                own = dataclasses.replace(options, keep_people=data.options.keep_people)
                first = cls(data.faces, data.source, own, 1)
                return None if first.changes(stored) else first
        return None

    @property
    def situation(self) -> Situation:
        faces = self.faces
        kind = _KINDS.get(faces.dataset, "images")
        return Situation(kind, len(faces), label_named(faces.label), faces.closeness)

    def framed(self, framing: Framing) -> "Data":
        """Host 0 cuts any crops that the store lacks, since only it sees the source."""
        hosts.on_leader(lambda: len(self.faces.framed(framing)))
        return dataclasses.replace(self, faces=hosts.on_each(lambda: self.faces.framed(framing)))

    def changes(self, stored: StoredData) -> list[str]:
        now = self._fingerprints(stored.edition)
        return [part for part in now if stored.fingerprints.get(part) != now[part]]

    def record(self, **more_fingerprints: str) -> StoredData:
        faces = self.faces
        alignment = {"landmarks": faces.framing.landmarks} if faces.embeddings is None else {}
        fingerprints = self._fingerprints(self.edition) | alignment | more_fingerprints
        options = self.options.settled
        return StoredData(self.source, options, faces.dataset, fingerprints, self.edition)

    def _fingerprints(self, edition: int) -> dict[str, str]:
        return first_edition.fingerprints(self.faces) if edition == 1 else self.faces.fingerprints
