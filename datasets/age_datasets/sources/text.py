"""Text files, a line at a time, and text as a reader sees it."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from age_datasets.errors import InputError

MAX_TEXT_BYTES = 200_000_000
_LONGEST_LINE = 1_000_000
_INVISIBLE = re.compile("[\x00\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def clean(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def raw_lines(path: Path) -> Iterator[str]:
    if not path.is_file():
        raise InputError(f"{path} is not a file: check the path")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB: split it")
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in iter(functools.partial(file.readline, _LONGEST_LINE), ""):
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"{path} has a line of a million characters: check the file")
                yield line
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def read_lines(path: Path) -> Iterator[str]:
    """The lines that are neither blank nor `#` comments."""
    return (line for line in map(clean, raw_lines(path)) if line and not line.startswith("#"))
