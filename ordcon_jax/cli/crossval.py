"""`ordcon crossval`."""

from collections.abc import Sequence

from age_datasets import DataOptions, InputError
from ordcon_jax.cli.output import show
from ordcon_jax.cli.process import training
from ordcon_jax.cli.results import result_lines
from ordcon_jax.cli.train import Arguments, read_request
from ordcon_jax.settings import only
from ordcon_jax.training.config import Config
from ordcon_jax.training.presets import make_config


def run(arguments: Sequence[str]) -> None:
    args, stated, typed = read_request(arguments, Arguments, "crossval")
    if "fold" in typed:
        raise InputError("crossval runs every fold: drop --fold, or use ordcon train")
    stated.pop("fold", None)  # of one fold's config.toml
    with training(args.cluster):
        from ordcon_jax.evaluation.crossval import cross_validate
        from ordcon_jax.evaluation.data import Data

        config = make_config(args.preset, **only(Config, stated))
        data = Data.open_for(args.out, args.data, only(DataOptions, stated))
        result = cross_validate(data, config, args.out)
    show(result, args.output.json, result_lines)
