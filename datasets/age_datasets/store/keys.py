"""Knowing a photo by its content, wherever it lies and whatever it is called."""

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from etils import epath

from age_datasets.errors import Damaged, InputError
from age_datasets.progress import track
from age_datasets.sources.layouts import Entry
from age_datasets.sources.source import stamp
from age_datasets.storage.records import read_json, write_json


class Keys:
    """`remembered` is a file of the keys from last time, so that only new photos are read."""

    def __init__(self, entries: Sequence[Entry], remembered: Path | None) -> None:
        self._entries, self._states = entries, [_state(entry) for entry in entries]
        known = {}
        with contextlib.suppress(Damaged):
            known = read_json(epath.Path(remembered)) if remembered else {}
        pairs = track(zip(entries, self._states, strict=True), "Reading", len(entries))
        keys = {state: known.get(state) or _key(entry) for entry, state in pairs}
        self.array = np.array([keys[state] or state for state in self._states], str)
        if remembered:
            write_json(epath.Path(remembered), keys, indent=None)

    def check_unchanged(self) -> None:
        """Otherwise one photo's crop would be kept under another's key."""
        for entry, state in zip(self._entries, self._states, strict=True):
            if _state(entry) != state:
                raise InputError(f"{entry.file} changed while it was being read: run this again")


def _state(entry: Entry) -> str:
    return _short(ascii([entry.path, stamp(entry.path), entry.points]).encode())


def _key(entry: Entry) -> str:
    """Empty for a file that cannot be read."""
    with contextlib.suppress(OSError, ValueError):
        if (path := Path(entry.path)).is_file():
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
            return _short(content + np.array(entry.points or []).tobytes())
    return ""


def _short(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
