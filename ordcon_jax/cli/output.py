"""Printing results and messages, as JSON or for people."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from age_datasets.progress import Progress
from age_datasets.results import Json, as_json
from ordcon_jax.formatting import printable

_PYTHON_ONLY = ("inputs", "labels", "groups", "trunk", "coverage")
_ROWS_AT_A_TIME = 128


def show(result: Any, wants_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    """`lines` gets the result's JSON."""
    keys = as_json(result)
    print(json.dumps(keys, indent=1) if wants_json else "\n".join(map(printable, lines(keys))))


def show_each(
    rows: Iterable[Json], wants_json: bool, lines: Callable[[list[Json], bool], Iterable[str]]
) -> int:
    """Print a list as it comes. `lines` gets a part of it, and whether that is the first.

    Returns:
        The exit status, which is 1 if every row is an error.
    """
    rows, is_first, status = iter(rows), True, 1
    while part := list(itertools.islice(rows, _ROWS_AT_A_TIME)):
        status &= all("error" in row for row in part)
        if wants_json:
            text = ("[" if is_first else ",") + json.dumps(part, indent=1)[1:-2]
        else:
            text = "".join(f"{printable(line)}\n" for line in lines(part, is_first))
        with Progress.external_write_mode():
            print(text, end="", flush=True)
        is_first = False
    if wants_json:
        print("[]" if is_first else "\n]")
    return status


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
