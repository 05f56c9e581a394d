"""A source of any kind: its fingerprint, and its images as plain files."""

import contextlib
import functools
import hashlib
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.files import is_remote
from age_datasets.layouts import Listing, list_source
from age_datasets.options import SYNTHETIC, DataOptions
from age_datasets.tables import TABLE_SUFFIXES

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


class Source:
    """A folder, an archive, a table, or the built-in drawn faces."""

    def __init__(self, location: str | os.PathLike[str], options: DataOptions) -> None:
        self.options = options
        self.is_drawn = os.fspath(location) == SYNTHETIC
        self.path = Path(location).expanduser().absolute()
        self.is_archive = self.path.is_file() and self.path.name.lower().endswith(_ARCHIVE_SUFFIXES)
        if self.is_drawn or self.is_archive or self.path.is_dir():
            return
        if is_remote(location):
            raise InputError(f"{location} is remote: copy it to this machine (host 0 of a pod)")
        if not self.path.exists():
            raise InputError(f"{location} does not exist: check the path")
        if not self.path.name.lower().endswith((*TABLE_SUFFIXES, ".txt")):
            raise InputError(
                f"cannot read {location}: give a folder, a zip or tar archive or a CSV"
            )

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with any label, image or setting, and reads no image."""
        parts: list[object] = [self.options, self.options.framing]
        if self.options.keep_people:
            parts.append(_stamp(self.options.keep_people))
        if self.is_archive:
            parts += [self.path, _stamp(self.path)]
        elif not self.is_drawn:
            parts += [self._listing, [_stamp(entry.path) for entry in self._listing.entries]]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]

    @contextlib.contextmanager
    def opened(self, scratch: Path) -> Iterator[Listing]:
        """The listing, with any files that had to be written held in `scratch` meanwhile."""
        try:
            if self.is_drawn:
                from age_datasets.drawing import write_drawn_set

                write_drawn_set(scratch)
                yield list_source(scratch, self.options)._replace(dataset=SYNTHETIC)
            elif self.is_archive:
                self._unpack(scratch)
                yield list_source(scratch, self.options)
            else:
                yield self._listing
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    @functools.cached_property
    def _listing(self) -> Listing:
        return list_source(self.path, self.options)

    def _unpack(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        try:
            if self.path.suffix.lower() == ".zip":
                with zipfile.ZipFile(self.path) as zipped:
                    zipped.extractall(folder)
            else:
                with tarfile.open(self.path) as tarred:
                    tarred.extractall(folder, filter="data")
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(
                f"cannot unpack {self.path} ({reason}): download it again, or unpack it yourself"
            ) from None


def _stamp(path: str | Path) -> tuple[int, ...]:
    """The change time catches an edit that keeps the size and the modification time."""
    try:
        status = os.stat(path)  # noqa: PTH116 (twice as fast as Path on 100,000 files)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
