"""Where the store lies: in a folder, or in a bucket with a copy on each host of what that needs."""

import dataclasses
import os
from pathlib import Path

import platformdirs
from etils import epath

from age_datasets.storage.buckets import BucketPath
from age_datasets.storage.files import as_path, is_remote, whole_or_nothing
from age_datasets.storage.locks import in_turn
from age_datasets.storage.records import checksum

SOURCES, CROPS, GALLERIES = "ordcon/sources", "ordcon/crops", "galleries"


@dataclasses.dataclass(frozen=True)
class Store:
    """Its files go by names below `root`. A name always stands for the same content."""

    root: epath.Path

    @classmethod
    def at(cls, location: str | os.PathLike[str] | None = None) -> "Store":
        return cls(as_path(location or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"))

    @property
    def local(self) -> Path:
        """The store or, if that is remote, this host's copy."""
        if not is_remote(self.root):
            return Path(self.root)
        return platformdirs.user_cache_path("ordcon-jax") / "store" / checksum(str(self.root))

    def has(self, name: str) -> bool:
        return (self.root / name).exists()

    def names_in(self, folder: str) -> list[str]:
        inside = (self.root / folder).iterdir() if self.has(folder) else ()
        return sorted(f"{folder}/{path.name}" for path in inside if not path.name.startswith("."))

    def fetched(self, name: str) -> Path:
        """The file on this host, if the store has it."""
        path, shared = self.local / name, self.root / name
        if not isinstance(shared, BucketPath):
            return path
        if not shared.exists():  # other hosts would lack it
            path.unlink(missing_ok=True)
        elif not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with in_turn(path.with_name(".lock")):
                if not path.exists():
                    with whole_or_nothing(path) as partial:
                        shared.download(partial)
        return path

    def put(self, name: str, written: Path) -> None:
        """Move a finished file in, from the same file system."""
        path, shared = self.local / name, self.root / name
        if isinstance(shared, BucketPath):
            shared.upload(written)
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_or_nothing(path) as partial:
            written.rename(partial)

    def remove(self, name: str) -> None:
        for path in {self.root / name, epath.Path(self.local / name)}:
            if path.exists():
                (path.rmtree if path.is_dir() else path.unlink)(missing_ok=True)
