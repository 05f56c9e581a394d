"""`ordcon experiment`."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from age_datasets import SYNTHETIC, DataOptions
from age_datasets.results import Json
from ordcon_jax.cli import train
from ordcon_jax.cli.output import show, table
from ordcon_jax.cli.parsing import positional
from ordcon_jax.cli.process import training
from ordcon_jax.formatting import caveats, heading, number, percent, quantity
from ordcon_jax.settings import build, only
from ordcon_jax.training.config import Config
from ordcon_jax.training.presets import preset_reading

_Style = Callable[[float | None], str]
_WITH_INTERVALS: dict[str, tuple[str, _Style]] = {
    "mae": ("MAE", quantity),
    "rank1": ("rank-1", percent),
    "rank1_gap10": ("10+ years apart", percent),
}
_PLAIN: dict[str, tuple[str, _Style]] = {
    "cs5": ("cumulative score", percent),
    "div": ("Div", number),
    "coverage": ("inside the 90% interval", percent),
    "baseline_mae": ("MAE of the training median", quantity),
    "eer": ("EER", percent),
    "age_probe_mae": ("age probe MAE", number),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments(train.Arguments):
    name: str = positional()
    """The first four use a frozen backbone, and take minutes. The others train ResNets."""
    out: str
    """The folder for all experiments; each gets its own inside it."""
    other: str | None = None
    """The set that cross-dataset trains on."""
    other_person_column: str | None = None
    """As --person-column, for that set."""
    seeds: int | None = None
    """How often each fold is trained. None takes the experiment's own number."""


def run(arguments: Sequence[str]) -> None:
    args, stated, _ = train.read_request(arguments, Arguments, "experiment")
    with training(args.cluster):
        from ordcon_jax.evaluation.data import Data
        from ordcon_jax.experiments.runner import run_experiment

        reading = build(DataOptions, preset_reading(args.preset) | only(DataOptions, stated))
        alike = DataOptions(
            None, reading.landmarks, person_column=args.other_person_column, label=reading.label
        )
        result = run_experiment(
            args.name,
            Data.open(args.data or SYNTHETIC, reading),
            args.out,
            Data.open(args.other, alike) if args.other else None,
            preset=args.preset,
            seeds=args.seeds,
            **only(Config, stated),
        )
    show(result, args.output.json, _lines)


def _lines(result: Json) -> Iterator[str]:
    yield from _comparison(result)
    if "other" in result:
        yield from _comparison(result["other"])
    yield "In brackets: 95% intervals by bootstrap over people, paired for the differences."


def _comparison(result: Json) -> Iterator[str]:
    yield heading(result)
    arms = result["arms"]
    names = [arm["name"] for arm in arms]
    for key, (title, style) in _WITH_INTERVALS.items():
        if all(key in arm for arm in arms):
            figures = [arm[key] for arm in arms]
            yield from _columns(
                names,
                {
                    title: [_interval(figure, style) for figure in figures],
                    "less the first": [_interval(f["less_first"], style) for f in figures],
                    "std over seeds": [style(figure["std_over_seeds"]) for figure in figures],
                },
            )
    plain = {title: [style(arm.get(key)) for arm in arms] for key, (title, style) in _PLAIN.items()}
    yield from _columns(names, plain)
    yield from caveats(result)


def _columns(names: list[str], columns: dict[str, list[str]]) -> list[str]:
    filled = {title: cells for title, cells in columns.items() if set(cells) != {"-"}}
    return [*table([("", *filled), *zip(names, *filled.values(), strict=True)]), ""]


def _interval(figure: Json | None, style: _Style) -> str:
    if figure is None:
        return "-"
    return f"{style(figure['mean'])} ({style(figure['low'])} to {style(figure['high'])})"
