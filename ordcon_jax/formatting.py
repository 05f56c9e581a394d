"""Figures and names as text, for the terminal and the report."""

import re
from collections.abc import Sequence
from typing import Any

Result = dict[str, Any]


def printable(text: str) -> str:
    """Names come from the user's files, and must not steer a terminal or break a picture."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def box_text(box: Sequence[int] | None) -> str:
    return "({}, {}) to ({}, {})".format(*box) if box else ""


def heading(result: Result) -> str:
    name = "synthetic drawn faces" if result["synthetic"] else result["dataset"]
    fold = f" fold {result['fold']}" if "fold" in result else ""
    protocol = f", {result['protocol']}{fold}" if "protocol" in result else ""
    part = f" {result['evaluated_on']}" if "evaluated_on" in result else ""
    return (
        f"{name}{protocol}: {result['images']:,}{part} images; "
        f"{result['skipped']:,} left out of the set"
    )


def caveats(result: Result) -> list[str]:
    """What must be said beside a result's figures."""
    lines = []
    if result.get("without_match"):
        lines.append(
            f"{result['without_match']:,} probes have no match in the gallery, and are not counted."
        )
    if any((overlap := result.get("overlap") or {}).values()):
        lines.append(
            f"Overlap: {overlap['person']:,} of these images show a person seen in training, "
            f"and {overlap['image']:,} are copies of a training image."
        )
    if result.get("evaluated_on") == "validation":
        lines.append("These images also chose and calibrated the model; test it on another set.")
    if result.get("note"):
        lines.append(f"Note: {result['note']}.")
    return lines
