"""Opening a source, which is prepared the first time and read from the store afterwards."""

import os
from pathlib import Path
from typing import Any

from age_datasets.arrays import INDEX_FILE, read_arrays
from age_datasets.faces import Faces
from age_datasets.options import SYNTHETIC, DataOptions
from age_datasets.sources import Source

# Raise it whenever the same source and options would be prepared differently.
STORE_VERSION = "1.0.0"
BUILDER_NAME = "age_faces"


def data_dir() -> str:
    """The root of the store, which may be remote."""
    return os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"


def load(source: str | os.PathLike[str] = SYNTHETIC, **options: Any) -> Faces:
    """Open a folder, an archive, a CSV, or "synthetic" for the built-in drawn faces.

    Args:
        source: Where the data lies. Its kind is recognised.
        **options: The fields of `DataOptions`.
    """
    opened = Source(source, DataOptions(**options))
    root = Path(data_dir()).expanduser()
    folder = root / BUILDER_NAME / opened.fingerprint / STORE_VERSION
    if not (folder / INDEX_FILE).exists():
        from age_datasets.builders import AgeFaces  # TFDS is slow to import

        AgeFaces(source=opened, data_dir=root).download_and_prepare()
    return read_arrays(folder)
