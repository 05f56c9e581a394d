"""A source of any kind: its fingerprint, and its images as plain files."""

import contextlib
import functools
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from age_datasets.errors import Damaged, InputError, parsing
from age_datasets.options import SYNTHETIC, DataOptions
from age_datasets.results import as_json
from age_datasets.sources.archives import ARCHIVE_SUFFIXES, unpack
from age_datasets.sources.layouts import Listing, list_source
from age_datasets.sources.listing import list_files
from age_datasets.sources.tables import TEXT_SUFFIXES
from age_datasets.storage.files import as_path, local_path, write_whole
from age_datasets.storage.records import checksum, sealed, unsealed

# The code that decides what the store holds, by pattern: the crops, and then all the rest.
_ALIGNING = ("photos/*.py", "store/crops.py", "store/cutting.py")
_READING = ("builders.py", "drawing.py", "sources/**/*.py", "store/index.py")


def absolute_source(source: str | os.PathLike[str]) -> str:
    return SYNTHETIC if os.fspath(source) == SYNTHETIC else str(as_path(source))


class Source:
    """A folder, an archive, a table, or the built-in drawn faces."""

    def __init__(self, location: str | os.PathLike[str], options: DataOptions) -> None:
        self.options = options.settled
        self.is_drawn = os.fspath(location) == SYNTHETIC
        self.path = local_path(location).absolute()
        self.name = absolute_source(location)
        self.is_archive = self.path.is_file() and self.path.name.lower().endswith(ARCHIVE_SUFFIXES)
        if self.is_drawn or self.is_archive or self.path.is_dir():
            return
        if not self.path.exists():
            raise InputError(f"{location} does not exist: check the path")
        if not self.path.name.lower().endswith(TEXT_SUFFIXES):
            raise InputError(
                f"cannot read {location}: give a folder, a zip or tar archive or a CSV"
            )

    @property
    def origin(self) -> str:
        """A hash of its place and its options, which outlasts any edit."""
        return checksum(as_json([self.name, self.options, self.options.first_edition]))

    @property
    def alignment(self) -> str:
        """A hash of all that decides a photo's crop, but for the photo."""
        options = self.options
        return checksum(as_json([_code_hash(_ALIGNING), options.framing, options.first_edition]))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with any label, image or setting, and with our own code. It reads no image."""
        parts = self._settings()
        if self.is_archive:
            parts += [str(self.path), stamp(self.path)]
        elif not self.is_drawn:
            parts += [self._listing, [stamp(entry.path) for entry in self._listing.entries]]
        return checksum(parts)

    def recall(self, memo: Path) -> None:
        """Take a folder's `fingerprint` from this file, unless any file in it has changed since.

        That spares reading its labels.
        """
        if self.is_drawn or not self.path.is_dir():
            return
        paths = [f"{self.path}{os.sep}{name}" for name in list_files(self.path)]
        state = checksum([self._settings(), paths, [*map(stamp, paths)]])
        with contextlib.suppress(OSError, Damaged), parsing(memo):
            seen, fingerprint = unsealed(memo.read_bytes()).decode().split()
            if seen == state:
                self.fingerprint = fingerprint
                return
        content = sealed(f"{state} {self.fingerprint}".encode())
        if {entry.path for entry in self._listing.entries} <= {*paths}:  # a table may point outside
            with contextlib.suppress(OSError):
                memo.parent.mkdir(parents=True, exist_ok=True)
                write_whole(as_path(memo), content)

    def _settings(self) -> list[object]:
        people = [stamp(local_path(self.options.keep_people))] if self.options.keep_people else []
        return as_json([_code_hash(_READING), self.alignment, self.options, *people])

    @contextlib.contextmanager
    def opened(self, scratch: Path) -> Iterator[Listing]:
        """The listing, with any files that had to be written held in `scratch` meanwhile."""
        try:
            if self.is_drawn:
                from age_datasets.drawing import write_drawn_set

                write_drawn_set(scratch)
                yield list_source(scratch, self.options)._replace(dataset=SYNTHETIC)
            elif self.is_archive:
                replaced = unpack(self.path, scratch)
                listing = list_source(scratch, self.options)
                yield listing._replace(skipped=listing.skipped + replaced)
            else:
                yield self._listing
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    @functools.cached_property
    def _listing(self) -> Listing:
        return list_source(self.path, self.options)


@functools.cache
def _code_hash(patterns: tuple[str, ...]) -> str:
    """Of this package: a version number would have to be raised by hand, and could be forgotten."""
    package = Path(__file__).parent.parent
    modules = sorted(module for pattern in patterns for module in package.glob(pattern))
    return hashlib.sha256(b"".join(module.read_bytes() for module in modules)).hexdigest()


def stamp(path: str | Path) -> tuple[int, ...]:
    """The change time catches an edit that keeps the size and the modification time."""
    try:
        status = os.stat(path)  # noqa: PTH116 (twice as fast as Path on 100,000 files)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
