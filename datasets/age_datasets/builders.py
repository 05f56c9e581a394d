"""TFDS builders. Importing this module registers them.

>>> import age_datasets.builders, tensorflow_datasets as tfds
>>> tfds.data_source("fgnet", builder_kwargs={"source": "FGNET.zip"})  # doctest: +SKIP
"""

import contextlib
import dataclasses
import functools
import importlib.util
import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from age_datasets.errors import InputError
from age_datasets.options import SYNTHETIC, DataOptions, DatasetName
from age_datasets.progress import without_absl_logs
from age_datasets.sources.source import Source
from age_datasets.storage.locks import in_turn
from age_datasets.store.crops import read_row
from age_datasets.store.place import Store
from age_datasets.store.preparation import prepared

_SHARD_SIZE = 1000  # TFDS holds a whole shard in memory while it writes it


class _OfflineInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """These sets are in no public bucket, so TFDS must not go looking."""


class AgeFaces(tfds.core.ShardBasedBuilder):
    """Aligned faces from any source that `age_datasets.load` reads, as one split, "train".

    The config's name is a fingerprint of source and options, so a changed source is prepared anew.
    The records are written from the store's crops, when TFDS first asks for them.
    """

    VERSION = tfds.core.Version("2.0.0")
    DATASET: ClassVar[DatasetName | None] = None

    def __init__(
        self,
        *,
        source: Source | str | os.PathLike[str],
        options: DataOptions | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(source, Source):
            options = options or DataOptions()
            layout = self.DATASET or options.dataset
            source = Source(source, dataclasses.replace(options, dataset=layout))
        self._source, self._store = source, Store.at(kwargs.get("data_dir"))
        super().__init__(
            **(kwargs | {"file_format": "array_record", "data_dir": self._store.local})
        )

    def _create_builder_config(self, *_: Any, **__: Any) -> tfds.core.BuilderConfig:
        # Passed as `config`, it would draw a warning about custom configurations.
        return tfds.core.BuilderConfig(name=self._source.fingerprint)

    def _info(self) -> tfds.core.DatasetInfo:
        size = self._source.options.framing.size
        image = tfds.features.Tensor(shape=(size, size, 3), dtype=np.uint8, encoding="bytes")
        text = {name: tfds.features.Text() for name in ("person", "file", "gender", "ethnicity")}
        return _OfflineInfo(
            builder=self,
            description="Faces aligned by the eyes. An unknown age is NaN; unknown text is empty.",
            features=tfds.features.FeaturesDict({"image": image, "age": np.float32, **text}),
            supervised_keys=("image", "age"),
        )

    def download_and_prepare(self, **kwargs: Any) -> None:
        """Prepare under a lock. TFDS builds in a side folder, and renames it when it is whole."""
        if not importlib.util.find_spec("array_record"):
            raise InputError(
                "TFDS's records need the array-record package, which it brings only on Linux: "
                "install that, or use age_datasets.load"
            )
        folder = Path(self.data_dir)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with in_turn(folder.parent / ".lock"):
            if folder.exists():
                self.info.read_from_directory(self.data_dir)
                return
            for abandoned in folder.parent.glob("*incomplete*"):
                shutil.rmtree(abandoned)
            kwargs["download_config"] = tfds.download.DownloadConfig(try_download_gcs=False)
            with (
                without_absl_logs(),
                contextlib.redirect_stdout(io.StringIO()),
            ):  # TFDS narrates on stdout
                super().download_and_prepare(**kwargs)

    def _shard_iterators_per_split(self, dl_manager: object) -> dict[str, list[Any]]:
        faces = prepared(self._store, self._source).faces()

        def shard(start: int) -> Iterator[tuple[int, dict[str, Any]]]:
            for row in range(start, min(start + _SHARD_SIZE, len(faces))):
                yield (
                    row,
                    {
                        "image": read_row(faces.images, row),
                        "age": faces.ages[row],
                        "person": os.fsencode(faces.people[row]),
                        "file": os.fsencode(faces.files[row]),
                        "gender": str(faces.genders[row]),
                        "ethnicity": str(faces.ethnicities[row]),
                    },
                )

        starts = range(0, len(faces), _SHARD_SIZE)
        return {"train": [functools.partial(shard, start) for start in starts]}


class Fgnet(AgeFaces):
    """FG-NET, aligned by its own `.pts` files where they are present."""

    DATASET = "fgnet"


class Morph(AgeFaces):
    """MORPH II."""

    DATASET = "morph"


class Agedb(AgeFaces):
    """AgeDB."""

    DATASET = "agedb"


class Cacd(AgeFaces):
    """CACD. `DataOptions` can keep listed people, and one image per age."""

    DATASET = "cacd"


class Utkface(AgeFaces):
    """UTKFace, realigned to the framing of the other sets."""

    DATASET = "utkface"


class DrawnFaces(AgeFaces):
    """Synthetic faces, drawn by code."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(source=SYNTHETIC, **kwargs)
