"""Checks that run before a change to a file, and raise to forbid it."""

import os
from collections.abc import Callable
from pathlib import PurePath

# By the file, or the folder, that each one guards.
write_guards: dict[str, Callable[[str], None]] = {}


def confirm_change(path: PurePath) -> None:
    for place in (path, *path.parents) if write_guards else ():
        if guard := write_guards.get(os.fspath(place)):
            guard(os.fspath(path))
