"""Printing results, as JSON or for people."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

Result = dict[str, Any]


def show(result: Any, as_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    print(json.dumps(result, indent=1) if as_json else "\n".join(map(printable, lines(result))))


def printable(text: str) -> str:
    """Names come from the user's files, and must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def heading(result: Result) -> str:
    name = "synthetic drawn faces" if result["synthetic"] else result["dataset"]
    fold = f" fold {result['fold']}" if "fold" in result else ""
    protocol = f", {result['protocol']}{fold}" if "protocol" in result else ""
    part = f" {result['evaluated_on']}" if "evaluated_on" in result else ""
    return (
        f"{name}{protocol}: {result['images']:,}{part} images; "
        f"{result['skipped']:,} left out of the set"
    )
