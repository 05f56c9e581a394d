"""Printing results and messages, as JSON or for people."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from age_datasets.results import as_json
from ordcon_jax.formatting import printable

_PYTHON_ONLY = ("inputs", "labels", "groups", "trunk", "coverage")


def show(result: Any, wants_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    """`lines` gets the result's JSON."""
    keys = as_json(result)
    print(json.dumps(keys, indent=1) if wants_json else "\n".join(map(printable, lines(keys))))


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    from tabulate import tabulate

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True).splitlines()


def with_flags(message: str) -> str:
    """The library's messages name arguments, as `batch_size` or `task="age"`."""

    def flag(argument: re.Match[str]) -> str:
        name, value = argument[1], (argument[2] or "").strip('"')
        value = f'"{value}"' if " " in value else value
        return name if name in _PYTHON_ONLY else f"--{name.replace('_', '-')} {value}".rstrip()

    return re.sub(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`", flag, message)
