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

__all__ = ["ablation", "age", "api", "arms", "identity", "ifp", "included", "objectives", "parts"]

_HERE = Path(__file__).parent
_RANKS = "Rank-1", "10+ years apart", "The latter, less the first"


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


def _errors(part: dict[str, Any]) -> list[str]:
    coverage = with_interval(part["coverage_interval"], percent)
    coverage = f"**{coverage}**" if part["falls_short"] else coverage
    return [with_interval(part["mae_interval"], number), coverage, f"{part['interval_width']:.1f}"]


def age(rows: dict[str, str]) -> None:
    """By title, a study that ends with `breakdown.py`."""

    def row(title: str, study: str) -> list[str]:
        result = _result(study)
        mae, *interval = _errors(result["bands"]["All"])
        return [title, mae, percent(result["cs5"]), number(result["div"]), *interval]

    titles = "MAE", "CS@5", "Div", "Inside the 90% interval", "Its width, years"
    print_table(["Recipe", *titles], map(row, rows, rows.values()))


def parts(title: str, kinds: list[str], studies: dict[str, str]) -> None:
    """Within "bands", "gender" or "ethnicity". Coverage that falls short beyond chance is bold."""
    each = [
        {name: part for kind in kinds for name, part in _result(study)[kind].items()}
        for study in studies.values()
    ]
    header = [cell for own in studies for cell in (f"{own}: MAE", "Inside", "Width")]
    rows = (
        [name.capitalize(), f"{part['images']:,}", *(c for own in each for c in _errors(own[name]))]
        for name, part in each[0].items()
        if name != "All"
    )
    print_table([title, "Faces", *header], rows)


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


def _ranks(arm: dict[str, Any]) -> list[str]:
    far = arm["rank1_gap10"]
    ranks = (percent(one["mean"]) for one in (arm["rank1"], far))
    return [f"`{arm['name']}`", *ranks, with_interval(far["less_first"], percent)]


def arms(title: str, study: str) -> None:
    """A comparison of identity runs."""
    print_table([title, *_RANKS], map(_ranks, _result(study)["arms"]))


def ablation(study: str, papers: dict[str, str]) -> None:
    rows = (
        [*_ranks(arm), number(arm["age_probe_mae"]), papers.get(arm["name"], "")]
        for arm in _result(study)["arms"]
    )
    print_table(["Age loss", *_RANKS, "Age probe MAE", "The paper's rank-1"], rows)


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
