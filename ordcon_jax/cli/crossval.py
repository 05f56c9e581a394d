"""`ordcon crossval`."""

from collections.abc import Sequence

from age_datasets import InputError
from ordcon_jax.cli.output import show
from ordcon_jax.cli.parsing import given, parse
from ordcon_jax.cli.results import result_lines
from ordcon_jax.cli.train import Arguments, joined


def run(arguments: Sequence[str]) -> None:
    args = parse(arguments, Arguments, "crossval")
    if "fold" in given(arguments, args.config):
        raise InputError("crossval runs every fold: drop --fold, or use ordcon train")
    config = args.resolve(arguments)
    with joined(args.cluster):
        from ordcon_jax.evaluation.crossval import cross_validate
        from ordcon_jax.evaluation.data import Data

        data = Data.open_for(args.out, args.data, args.reading)
        result = cross_validate(data, config, args.out)
    show(result, args.json, result_lines)
