"""Arguments that commands share, and one-line errors from the parser."""

import contextlib
import dataclasses
import io
import re
from collections.abc import Sequence
from typing import Annotated, TypeVar

import tyro

from age_datasets import InputError
from ordcon_jax.cli import COMMANDS

T = TypeVar("T")

Json = Annotated[bool, tyro.conf.arg(help="Print the result as JSON, and nothing else, on stdout.")]
Aligned = Annotated[
    bool, tyro.conf.arg(help="The photos are already crops in the model's framing.")
]
PersonColumn = Annotated[
    str | None, tyro.conf.arg(help="The column or .npz key that names people, or `none`.")
]
EveryFace = Annotated[
    bool, tyro.conf.arg(help="A row for every face in a photo, or only for the dominant one.")
]


def parse(arguments: Sequence[str], form: type[T], command: str) -> T:
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(
                form, args=arguments, prog=f"ordcon {command}", description=COMMANDS[command]
            )
    except SystemExit as stop:
        if not stop.code:
            raise
    # tyro frames its message in a box, with advice below a rule.
    plain = re.sub(r"\x1b\[[0-9;]*m", "", complaint.getvalue())
    _, *lines = re.split(r"\n[^\n\w]*─{8,}[^\n\w]*\n", plain)[0].splitlines()
    cause = " ".join(line.strip("│╰╯─ ") for line in lines).strip().rstrip(".")
    raise InputError(f"{cause}; see ordcon {command} --help")


def given(arguments: Sequence[str], settings: object) -> dict[str, object]:
    """The fields of a parsed dataclass whose flags were typed, even with their default value."""
    typed = {
        argument.partition("=")[0].removeprefix("--").replace("-", "_").removeprefix("no_")
        for argument in arguments
        if argument.startswith("--")
    }
    fields = dataclasses.fields(settings)  # type: ignore[arg-type]
    return {field.name: getattr(settings, field.name) for field in fields if field.name in typed}
