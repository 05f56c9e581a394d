"""`ordcon train`, and the arguments that `crossval` and `experiment` share with it."""

import dataclasses
from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from age_datasets import DataOptions
from age_datasets.results import Json, Record
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import Output, stated_flags
from ordcon_jax.cli.plan import plan_lines
from ordcon_jax.cli.process import training
from ordcon_jax.cli.results import result_lines
from ordcon_jax.experiments.catalogue import EXPERIMENTS
from ordcon_jax.settings import build, flat_fields, only
from ordcon_jax.training.config import Config, Operations, PresetName, Rehearsal, Splitting
from ordcon_jax.training.config_file import read_config_file
from ordcon_jax.training.engine.launch import Cluster
from ordcon_jax.training.objectives import OBJECTIVES
from ordcon_jax.training.presets import layered, make_config
from ordcon_jax.trunks import TRUNKS

T = TypeVar("T")

# The preset, the trunk, the objective and the label choose these.
_UNDECIDED = tuple(
    flat_fields(Config).keys() - flat_fields(Splitting).keys() - flat_fields(Operations).keys()
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments:
    """Run."""

    out: str
    """The folder for the run, local or remote. A run there keeps the settings not given here."""
    data: str | None = None
    """A folder, an archive, a CSV of photos or numbers, or an .npz of embeddings. Default: the
    synthetic drawn faces."""
    preset: PresetName | None = None
    """smoke takes seconds, small (the default) minutes on a CPU, accurate somewhat longer for
    ages in photos, and paper is the paper's recipe. With the trunk and the label, it chooses each
    setting that shows no default here."""
    config: str | None = None
    """A TOML file of settings. Flags win. Every run writes its own as config.toml."""
    output: Output
    reading: DataOptions
    settings: Config
    cluster: Cluster


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rehearsable(Arguments):
    """Run."""

    rehearsal: Rehearsal


class Request(NamedTuple, Generic[T]):
    """`stated` is what the flags and the file gave, and `typed` the flags alone."""

    args: T
    stated: Json
    typed: Json


def read_request(
    arguments: Sequence[str], form: type[T], command: str, undecided: Sequence[str] = _UNDECIDED
) -> Request[T]:
    choices = {
        "backbone": [name.replace("onnx", "FILE.onnx") for name in TRUNKS],
        "objective": list(OBJECTIVES),
        "name": [*EXPERIMENTS, "SETTING"],
    }
    typed = stated_flags(arguments, form, command, choices, undecided)
    stated = layered([read_config_file(path), typed]) if (path := typed.get("config")) else typed
    return Request(build(form, stated), stated, typed)


def run(arguments: Sequence[str]) -> None:
    args, stated, _ = read_request(arguments, Rehearsable, "train")
    carry_out("train", args, stated)


def carry_out(kind: Literal["train", "crossval"], args: Rehearsable, stated: Json) -> None:
    args.rehearsal.check()
    with training(args.cluster):
        from ordcon_jax.evaluation.crossval import cross_validate
        from ordcon_jax.evaluation.data import Data
        from ordcon_jax.evaluation.dry_run import dry_run
        from ordcon_jax.evaluation.fold import train

        config = make_config(args.preset, **only(Config, stated))
        data = Data.open_for(args.out, args.data, only(DataOptions, stated), args.preset)
        if args.rehearsal.dry_run:
            result: Record = dry_run(data, config, args.out, kind, args.rehearsal)
        else:
            result = (train if kind == "train" else cross_validate)(data, config, args.out)
    show(result, args.output.json, plan_lines if args.rehearsal.dry_run else result_lines)
