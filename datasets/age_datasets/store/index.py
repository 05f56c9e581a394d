"""One state of one source: its labels, and which crops they belong to."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from age_datasets.errors import parsing, require
from age_datasets.faces import Faces, Skipped
from age_datasets.options import DataOptions, Framing
from age_datasets.results import Json
from age_datasets.sources.layouts import Listing
from age_datasets.storage.records import checksum
from age_datasets.store.crops import Crops
from age_datasets.store.place import SOURCES, Store

INDEX_SUFFIX = ".json"

_TEXT_COLUMNS = {
    "files": "file",
    "people": "person",
    "genders": "gender",
    "ethnicities": "ethnicity",
    "parts": "part",
}


@dataclasses.dataclass(frozen=True)
class Index:
    """Its file's name says all of this, so that finding one reads none.

    Attributes:
        origin: The source's, which stays when it is edited.
        fingerprint: The source's, which does not.
    """

    origin: str
    fingerprint: str
    crops: Crops

    @classmethod
    def named(cls, store: Store, file: str) -> "Index":
        origin, fingerprint, crops = Path(file).stem.split("-", 2)
        return cls(origin, fingerprint, Crops(store, crops))

    @classmethod
    def all_in(cls, store: Store) -> list["Index"]:
        files = (name for name in store.names_in(SOURCES) if name.endswith(INDEX_SUFFIX))
        return [cls.named(store, file) for file in files if Path(file).stem.count("-") == 3]

    @property
    def place(self) -> str:
        return f"{SOURCES}/{self.origin}-{self.fingerprint}-{self.crops.name}{INDEX_SUFFIX}"

    def write(self, source: str, listing: Listing, options: DataOptions, scratch: Path) -> None:
        found = self.crops.found
        kept = [listing.entries[at] for at in np.flatnonzero(found.is_kept)]
        failed = (listing.entries[at].file for at in np.flatnonzero(~found.is_kept))
        saved = {
            "source": source,
            "dataset": listing.dataset,
            "doubt": listing.doubt,
            "landmarks": options.landmarks,
            "ages": [entry.age for entry in kept],
            "label": options.label_name,
            "values": None if options.is_of_ages else [entry.value for entry in kept],
            "skipped": sorted([*map(Skipped, failed, found.reasons.tolist()), *listing.skipped]),
        }
        for column, field in _TEXT_COLUMNS.items():
            saved[column] = [getattr(entry, field) for entry in kept]
        (scratch / "index").write_text(json.dumps(saved | {"checksum": checksum(saved)}))
        self.crops.store.put(self.place, scratch / "index")

    def read(self) -> Json:
        path = self.crops.store.fetched(self.place)
        with parsing(f"the prepared data in {path}", "delete that file"):
            saved = json.loads(path.read_bytes())
            require(saved.pop("checksum") == checksum(saved))
        return saved

    def faces(self) -> Faces:
        saved, found = self.read(), self.crops.found
        framing = Framing(landmarks=saved["landmarks"])
        text: dict[str, Any] = {name: np.array(saved[name], dtype=str) for name in _TEXT_COLUMNS}
        return Faces(
            images=self.crops.pixels(framing),
            ages=np.array(saved["ages"], dtype=np.float32),
            digests=found.hashes[found.first_copies],
            dataset=saved["dataset"],
            framing=framing,
            closeness=float(np.median(found.closeness)),
            skipped=tuple(Skipped(*pair) for pair in saved["skipped"]),
            folder=self.crops.folder,
            hashes=found.hashes,
            signatures=found.signatures,
            doubt=saved["doubt"],
            label=saved["label"],
            values=saved["values"] and np.array(saved["values"], np.float64),
            **text,
        )
