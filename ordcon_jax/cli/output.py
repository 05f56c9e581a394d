"""Printing results, as JSON or for people."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ordcon_jax.formatting import printable


def show(result: Any, as_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    print(json.dumps(result, indent=1) if as_json else "\n".join(map(printable, lines(result))))


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
