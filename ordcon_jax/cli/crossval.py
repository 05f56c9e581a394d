"""`ordcon crossval`."""

from collections.abc import Sequence

from age_datasets import InputError
from ordcon_jax.cli.train import Rehearsable, carry_out, read_request


def run(arguments: Sequence[str]) -> None:
    args, stated, typed = read_request(arguments, Rehearsable, "crossval")
    if "fold" in typed:
        raise InputError("crossval runs every fold: drop --fold, or use ordcon train")
    stated.pop("fold", None)  # of one fold's config.toml
    carry_out("crossval", args, stated)
