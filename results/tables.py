"""The manual's tables, from the results beside this file. `make tables` puts them in place.

Each public function prints Markdown, and is called from a comment in a page.
"""

import importlib
import inspect
import json
import re
from pathlib import Path
from typing import Any

from ordcon_jax.formatting import as_precise_as, number, percent, quantity, with_interval
from printing import print_table

__all__ = ["ablation", "api", "identity", "ifp", "included", "objectives"]

_HERE = Path(__file__).parent


def _result(study: str) -> dict[str, Any]:
    return json.loads((_HERE / study / "result.json").read_text())


def included(study: str, table: int | None = None) -> None:
    """What a benchmark printed: all its tables, or the one of this number."""
    tables = re.findall(r"(?:^\|.*\n)+", (_HERE / study / "result.md").read_text(), re.MULTILINE)
    print("\n".join(tables if table is None else [tables[table]]), end="")


def objectives(columns: dict[str, str]) -> None:
    """By title, a study or `study:measure`. Clear differences from the first arm are bold."""

    def cells(source: str) -> dict[str, str]:
        study, _, measure = source.partition(":")
        (name, first), *others = [(a["name"], a[measure or "mae"]) for a in _result(study)["arms"]]
        fine, column = as_precise_as(quantity, first["mean"]), {}
        column[f"`{name}`: its MAE"] = with_interval(first, fine)
        for name, figure in others:
            gap = figure["less_first"]
            text = "+" * (not fine(gap["mean"]).startswith("-")) + with_interval(gap, fine)
            is_clear = gap["low"] * gap["high"] > 0
            column[name.capitalize() if " " in name else f"`{name}`"] = (
                f"**{text}**" if is_clear else text
            )
        spreads = [figure["std_over_seeds"] for figure in (first, *dict(others).values())]
        if None in spreads:
            return column
        return column | {"Std over seeds": f"{fine(min(spreads))} to {fine(max(spreads))}"}

    table = [cells(source) for source in columns.values()]
    names = sorted(max(table, key=len), key=lambda name: name.startswith("Std"))
    print_table(
        ["", *columns], ([name, *(column.get(name, "") for column in table)] for name in names)
    )


def identity(study: str) -> None:
    result = _result(study)
    headlines, rows = result["headlines"].values(), []
    for name, figures in {"trained": result, **result["baselines"]}.items():
        if name == "trained":
            ranks = [with_interval(one["interval"], percent) for one in headlines]
        else:
            own = [one["baselines"][name] for one in headlines]
            ranks = [
                f"{percent(o['mean'])}; lower by {with_interval(o['lead'], percent)}" for o in own
            ]
        rows.append(
            [name.capitalize(), *ranks, percent(figures["eer"]), number(figures["age_probe_mae"])]
        )
    probe = f"Age probe MAE ({number(result['age_probe_baseline_mae'])} if no age is left)"
    print_table(["SFace", "Rank-1", "10+ years apart", "EER", probe], rows)


def ablation(study: str, papers: dict[str, str]) -> None:
    def row(arm: dict[str, Any]) -> list[str]:
        far = arm["rank1_gap10"]
        ranks = (percent(one["mean"]) for one in (arm["rank1"], far))
        gap, probe = with_interval(far["less_first"], percent), number(arm["age_probe_mae"])
        return [f"`{arm['name']}`", *ranks, gap, probe, papers.get(arm["name"], "")]

    titles = "Rank-1", "10+ years apart", "The latter, less the first", "Age probe MAE"
    print_table(["Age loss", *titles, "The paper's rank-1"], map(row, _result(study)["arms"]))


def ifp(*features: str) -> None:
    def row(name: str) -> list[str]:
        result = _result(f"ifp-{name}")
        return [
            f"`{name}`",
            with_interval(result["rank1_interval"], percent),
            percent(result["nearest_neighbour_rank1"]),
            with_interval(result["rank1_less_nearest_neighbour"], percent),
            *map(percent, (result["cmc"][4], result["pair_accuracy"], result["eer"])),
        ]

    titles = "Rank-1", "Nearest neighbour", "IFP's lead", "Rank-5", "Balanced pair accuracy", "EER"
    print_table(["Features", *titles], map(row, features))


def api(package: str) -> None:
    """Each public function and class, with its docstring's first paragraph."""
    module = importlib.import_module(package)
    things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    summaries = {
        f"`{name}`": inspect.getdoc(one).partition("\n\n")[0].replace("\n", " ")
        for name, one in things.items()
        if callable(one)
    }
    print_table([f"`{package}`", "Summary"], summaries.items())
