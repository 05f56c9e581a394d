"""What a page is made of. All text is escaped when the page is written."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple


class Strip(NamedTuple):
    """A row of faces or of small charts: a picture's data URI and a label for each."""

    title: str
    pictures: list[tuple[str, str]]


@dataclasses.dataclass(frozen=True)
class Panel:
    """`chart` is a data URI, and the first row of `table` is its header."""

    title: str
    chart: str = ""
    table: Sequence[Sequence[str]] = ()
    strips: Sequence[Strip] = ()
    frames: Strip | None = None
    wide: bool = False


class Section(NamedTuple):
    title: str
    explanation: str
    panels: list[Panel]
    warning: str = ""
