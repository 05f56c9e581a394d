"""Flags from dataclasses of settings, and one-line errors from the parser."""

import argparse
import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

from age_datasets import InputError
from age_datasets.results import Json
from ordcon_jax.cli import COMMANDS
from ordcon_jax.settings import build, flat_fields, from_text, unknown_setting

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Output:
    """Output."""

    json: bool = False
    """Print the result as JSON, and nothing else, on stdout."""


def positional(**options: Any) -> Any:
    return dataclasses.field(metadata={"positional": True}, **options)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def parse(arguments: Sequence[str], form: type[T], command: str) -> T:
    return build(form, stated_flags(arguments, form, command))


def stated_flags(
    arguments: Sequence[str],
    form: type,
    command: str,
    choices: Json | None = None,
    undecided: Sequence[str] = (),
) -> Json:
    """The settings that were typed, as text.

    Args:
        choices: For the help: the names that a setting takes, where its type does not list them.
        undecided: Settings whose default is chosen later, so that the help must show none.
    """
    parser = _Parser(
        f"ordcon {command}",
        usage=argparse.SUPPRESS,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    wants_help, groups, usage = not {"-h", "--help"}.isdisjoint(arguments), {}, [parser.prog]
    for name, (owner, field) in flat_fields(form).items():
        title, text = _documentation(owner, name) if wants_help else ("", "")
        if owner not in groups:
            groups[owner] = parser.add_argument_group(title if owner is not form else command)
        if names := (choices or {}).get(name) or _literals(field.type):
            text += f" One of: {', '.join(names)}."
        if field.default not in (dataclasses.MISSING, None, ()) and name not in undecided:
            text += f" Default: {field.default}."
        options: Json = {"help": text.replace("%", "%%")}
        options |= (
            {"nargs": "+" if field.default is dataclasses.MISSING else "*"}
            if get_origin(field.type) is tuple
            else {}
        )
        if "positional" in field.metadata:
            groups[owner].add_argument(name, **options)
            usage.append(name.upper() + "..." * ("nargs" in options))
        else:
            kind = (
                {"action": argparse.BooleanOptionalAction}
                if field.type is bool
                else {"metavar": "X"}
            )
            groups[owner].add_argument(f"--{name.replace('_', '-')}", **options, **kind)
    parser.usage, parser.description = " ".join([*usage, "[options]"]), COMMANDS[command].summary
    dashed = [
        re.sub(r"^--\w[\w-]*", lambda flag: flag[0].replace("_", "-"), word) for word in arguments
    ]
    stated, unknown = parser.parse_known_intermixed_args(dashed)
    for word in unknown:
        if word.startswith("--"):
            raise unknown_setting(
                word[2:].partition("=")[0].replace("-", "_"), list(flat_fields(form))
            )
        parser.error(f"{word} is one argument too many")
    return from_text(vars(stated))


def _documentation(owner: type, name: str) -> tuple[str, str]:
    """The dataclass's summary, and the docstring below its field."""
    import docstring_parser

    parsed = [docstring_parser.parse_from_object(base) for base in owner.__mro__[:-1]]
    texts = {one.arg_name: one.description or "" for doc in parsed for one in doc.params}
    title = (parsed[0].short_description or "").partition(".")[0]
    return title, " ".join(texts.get(name, "").split())


def _literals(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [name for inner in get_args(kind) for name in _literals(inner)]
