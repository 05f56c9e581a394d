"""Figures and names as text, for the terminal, spreadsheets and the report."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import humanize
import numpy as np


def printable(text: str) -> str:
    """Names come from the user's files, and must not steer a terminal or break a picture."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def spreadsheet_cell(cell: Any, *, is_file: bool = False) -> Any:
    """A spreadsheet would run a name like =SUM(A1).jpg; as ./=SUM(A1).jpg it is the same file.

    A file without a suffix could be taken for a number or a date. Other text gets an apostrophe.
    """
    if not isinstance(cell, str):
        return cell.item() if isinstance(cell, np.generic) else cell
    text = printable(cell)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    if is_file and text and (is_formula or not text[-1].isalpha()) and not text.startswith("/"):
        return f"./{text}"
    return f"'{text}" if is_formula else text


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:z.1%}"


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def quantity(value: float | None, beside: float | None = None) -> str:
    """A figure on any scale, to at least three digits of its own or of the size `beside`."""
    if value is None:
        return "-"
    size = abs(beside or value)
    decimals = 2 - math.floor(math.log10(size)) if 0 < size < math.inf else 0
    return f"{value:.{max(decimals, 0 if beside or size >= 100 else 2)}f}"


Style = Callable[[float | None], str]
Table = list[tuple[str, ...]]  # its first row is the header

WITH_INTERVALS: dict[str, tuple[str, Style]] = {
    "mae": ("MAE", quantity),
    "mae_withheld": ("MAE of the withheld labels", quantity),
    "rank1": ("Rank-1", percent),
    "rank1_gap10": ("Rank-1, 10+ years apart", percent),
}
_PLAIN: dict[str, tuple[str, Style]] = {
    "cs5": ("Cumulative score", percent),
    "div": ("Div", number),
    "coverage": ("Inside the 90% interval", percent),
    "baseline_mae": ("MAE of the training median", quantity),
    "eer": ("EER", percent),
    "age_probe_mae": ("Age probe MAE", number),
}


def with_interval(figure: Mapping[str, float] | None, style: Style) -> str:
    if figure is None:
        return "-"
    return f"{style(figure['mean'])} ({style(figure['low'])} to {style(figure['high'])})"


def as_precise_as(style: Style, figure: float) -> Style:
    """For a difference, which deserves no more decimals than the figure that it is one of."""
    decimals = len(style(figure).partition(".")[2])
    return style if style is percent else lambda x: "-" if x is None else f"{x:z.{decimals}f}"


def setting_text(value: Any) -> str:
    return ", ".join(map(str, value)) or "None" if isinstance(value, list) else str(value)


def comparison_tables(result: Mapping[str, Any]) -> dict[str, Table]:
    """By measure, and then "more" and "settings". Columns without a value are left out."""
    arms, tables = result["arms"], {}
    for key, (title, style) in WITH_INTERVALS.items():
        if all(key in arm for arm in arms):
            figures, fine = [arm[key] for arm in arms], as_precise_as(style, arms[0][key]["mean"])
            tables[key] = {
                title: [with_interval(figure, style) for figure in figures],
                "Less the first": [with_interval(one["less_first"], fine) for one in figures],
                "Std over seeds": [fine(figure["std_over_seeds"]) for figure in figures],
            }
    tables["more"] = {
        t: [style(arm.get(key)) for arm in arms] for key, (t, style) in _PLAIN.items()
    }
    tables["settings"] = {
        name: [setting_text(arm["settings"][name]) for arm in arms]
        for name in arms[0].get("settings", ())
    }
    names, made = [arm["name"] for arm in arms], {}
    for key, columns in tables.items():
        if filled := {title: cells for title, cells in columns.items() if set(cells) != {"-"}}:
            made[key] = [("", *filled), *zip(names, *filled.values(), strict=True)]
    if "settings" in made:  # they may be many
        made["settings"] = list(zip(*made["settings"], strict=True))
    return made


def short_names(paths: Sequence[Any]) -> list[str]:
    """Results get shared, so they show only as much of the paths as tells them apart."""
    common = len(PurePath(os.path.commonpath([PurePath(*path.parts[:-1]) for path in paths])).parts)
    return ["/".join(path.parts[common:]) for path in paths]


def box_text(box: Sequence[int] | None) -> str:
    return "({}, {}) to ({}, {})".format(*box) if box else ""


def rows_of(result: Mapping[str, Any]) -> str:
    return "rows" if result["dataset"] in ("numbers", "arrays") else "images"


def heading(result: Mapping[str, Any]) -> str:
    name = "synthetic drawn faces" if result["synthetic"] else result["dataset"]
    fold = f" fold {result['fold']}" if "fold" in result else ""
    protocol = f", {result['protocol']}{fold}" if "protocol" in result else ""
    part = f" {result['evaluated_on']}" if "evaluated_on" in result else ""
    return (
        f"{name}{protocol}: {result['images']:,}{part} {rows_of(result)}; "
        f"{result['skipped']:,} left out of the set"
    )


def caveats(result: Mapping[str, Any]) -> list[str]:
    """What must be said beside a result's figures."""
    lines, rows = [], rows_of(result)
    if result.get("without_match"):
        lines.append(
            f"{result['without_match']:,} probes have no match in the gallery, and are not counted."
        )
    if any((overlap := result.get("overlap") or {}).values()):
        lines.append(
            f"Overlap: {overlap['person']:,} of these {rows} show a person seen in training, "
            f"and {overlap['image']:,} are copies of a training {rows[:-1]}."
        )
    if extra := result.get("extra_data"):
        lines.append(
            f"Extra data{', at most in one fold' * ('fold' not in result)}: {extra['rows']:,} "
            f"{rows} trained on. Left out: {extra['held_out_copies']:,} copies of held-out {rows}, "
            f"{extra['held_out_people']:,} more of held-out people, {extra['unusable']:,} unusable."
        )
    if result.get("evaluated_on") == "validation":
        lines.append(f"These {rows} also chose and calibrated the model; test it on another set.")
    if result.get("note"):
        lines.append(f"Note: {result['note']}.")
    return lines


def in_bytes(count: float) -> str:
    return humanize.naturalsize(count)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
