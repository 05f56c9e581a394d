"""Unpacking zip and tar archives, whole or not at all."""

import contextlib
import errno
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from age_datasets.errors import InputError
from age_datasets.faces import Skipped

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_UTF8_FLAG = 0x800


def unpack(archive: Path, folder: Path) -> list[Skipped]:
    """Returns the members that a later one of the same name has replaced."""
    folder.mkdir(parents=True)
    room, replaced = shutil.disk_usage(folder).free, []
    members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    try:
        for name, size in members(archive, folder):
            if (room := room - size) < 0:
                raise OSError(errno.ENOSPC, f"{archive} does not fit in {folder.parent}")
            if (folder / name).is_file():
                replaced.append(Skipped(name, "replaced by a later member of the same name"))
    except Exception as error:  # each decompressor has its own
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES):
            raise
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(
            f"cannot unpack {archive} ({reason}): download it again, or unpack it yourself"
        ) from None
    return replaced


def _zip_members(archive: Path, folder: Path) -> Iterator[tuple[str, int]]:
    """Yields each member just before it extracts it, as `_tar_members` does."""
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            if not member.flag_bits & _UTF8_FLAG:
                # macOS and Linux write UTF-8 without saying so; old Windows does mean cp437.
                with contextlib.suppress(UnicodeError):
                    member.filename = member.filename.encode("cp437").decode()
            member.filename = member.filename.replace("\\", "/")
            yield member.filename.lstrip("/"), member.file_size
            zipped.extract(member, folder)


def _tar_members(archive: Path, folder: Path) -> Iterator[tuple[str, int]]:
    with tarfile.open(archive) as tarred:
        for member in tarred:
            member.name = member.name.replace("\\", "/")
            yield member.name.lstrip("/").removeprefix("./"), member.size
            tarred.extract(member, folder, filter="data")
        # tarfile takes a cut or a bad header for the end, and stops short of the checksum.
        stream = tarred.fileobj
        stream.seek(tarred.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short or damaged")
        while rest := stream.read(2**20):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("it goes on after its end")
