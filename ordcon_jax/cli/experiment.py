"""`ordcon experiment`."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from tyro.conf import Positional

from age_datasets import DataOptions
from ordcon_jax.cli import train
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import parse
from ordcon_jax.formatting import Result, heading, number, percent

ExperimentName = Literal[
    "objectives", "identity-ablation", "age-groups", "lopo", "cross-dataset", "transfer", "imagenet"
]

_Style = Callable[[float | None], str]
_WITH_INTERVALS: dict[str, tuple[str, _Style]] = {
    "mae": ("MAE", number),
    "rank1": ("rank-1", percent),
    "rank1_gap10": ("10+ years apart", percent),
}
_PLAIN: dict[str, tuple[str, _Style]] = {
    "cs5": ("CS@5", percent),
    "div": ("Div", number),
    "eer": ("EER", percent),
    "age_probe_mae": ("age probe MAE", number),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments(train.Arguments):
    name: Positional[ExperimentName]
    """The first four use a frozen backbone, and take minutes. The others train ResNets."""
    out: str
    """The folder for all experiments; each gets its own inside it."""
    other: str | None = None
    """The set that cross-dataset trains on."""
    seeds: int | None = None
    """How often each fold is trained. None takes the experiment's own number."""


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "experiment")
    with train.joined(args.cluster):
        from ordcon_jax.evaluation.data import Data
        from ordcon_jax.experiments.runner import run_experiment

        data, alike = Data.open(args.data, args.reading), DataOptions(None, args.reading.landmarks)
        result = run_experiment(
            args.name,
            data,
            args.out,
            Data.open(args.other, alike) if args.other else None,
            preset=args.preset,
            seeds=args.seeds,
            **args.overrides(arguments),
        )
    show(result, args.json, _lines)


def _lines(result: Result) -> Iterator[str]:
    yield from _comparison(result)
    if "other" in result:
        yield ""
        yield from _comparison(result["other"] | {"evaluated_on": "validation"})
    yield "In brackets: 95% intervals by bootstrap over people, paired for the differences."


def _comparison(result: Result) -> Iterator[str]:
    yield heading(result)
    rows = [dict(_cells(arm, result["arms"][0]["name"])) for arm in result["arms"]]
    titles = list(rows[-1])
    yield from table([titles, *([row.get(title, "") for title in titles] for row in rows)])
    if "baseline_mae" in result["arms"][0]:
        yield f"MAE of the training median: {number(result['arms'][0]['baseline_mae'])}"


def _cells(arm: Result, first: str) -> Iterator[tuple[str, str]]:
    yield "", arm["name"]
    for key, (title, style) in _WITH_INTERVALS.items():
        if figure := arm.get(key):
            yield title, _interval(figure, style)
            if figure["less_first"]:
                yield f"{title} less {first}'s", _interval(figure["less_first"], style)
            if figure["std_over_seeds"] is not None:
                yield f"{title}, std over seeds", style(figure["std_over_seeds"])
    for key, (title, style) in _PLAIN.items():
        if key in arm:
            yield title, style(arm[key])


def _interval(figure: dict[str, Any], style: _Style) -> str:
    return f"{style(figure['mean'])} ({style(figure['low'])} to {style(figure['high'])})"
