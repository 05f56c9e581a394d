"""Settings are nested, frozen dataclasses, which flags, keywords and files name flatly."""

import dataclasses
import functools
import os
from collections.abc import Hashable, Mapping
from typing import Annotated, Any, TypeVar, cast

import pydantic
from annotated_types import Ge, Gt, Le, Lt

from age_datasets import InputError
from age_datasets.results import Json
from age_datasets.storage.files import as_path

T = TypeVar("T")

# The upper limits are far above any sensible value, and below those that exhaust a machine.
MOST_STEPS = 10**9
Count = Annotated[int, Gt(0), Le(MOST_STEPS)]
Natural = Annotated[int, Ge(0), Le(MOST_STEPS)]
Positive = Annotated[float, Gt(0), Ge(1e-30), Le(MOST_STEPS)]
Weight = Annotated[float, Ge(0), Le(MOST_STEPS)]
Rate = Annotated[pydantic.FiniteFloat, Gt(0)]
Share = Annotated[float, Ge(0), Lt(1)]
Fraction = Annotated[float, Gt(0), Lt(1)]
# Absolute, so that a run can be resumed or repeated from any folder.
WholePath = Annotated[
    str,
    pydantic.BeforeValidator(lambda p: str(as_path(p)) if isinstance(p, str | os.PathLike) else p),
]

_LIMITS = {
    "greater_than": "above {gt:g}",
    "greater_than_equal": "{ge:g} or more",
    "less_than": "below {lt:,.10g}",
    "less_than_equal": "at most {le:,.10g}",
    "literal_error": "one of {expected}",
}


def not_a_setting(**options: Any) -> Any:
    return dataclasses.field(compare=False, repr=False, metadata={"hidden": True}, **options)


def flat_fields(form: Any) -> dict[str, tuple[type, dataclasses.Field[Any]]]:
    """Each setting by its name, with the dataclass that it is a field of."""
    fields: dict[str, tuple[type, dataclasses.Field[Any]]] = {}
    for field in dataclasses.fields(form):
        if dataclasses.is_dataclass(field.type):
            fields |= flat_fields(field.type)
        elif "hidden" not in field.metadata:
            fields[field.name] = form, field
    return fields


def flat(settings: Any) -> Json:
    values: Json = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if dataclasses.is_dataclass(field.type):
            values |= flat(value)
        elif "hidden" not in field.metadata:
            values[field.name] = value
    return values


def only(form: Any, values: Mapping[str, Any]) -> Json:
    """The values that are settings of this form."""
    return {name: value for name, value in values.items() if name in flat_fields(form)}


def from_text(values: Mapping[str, Any]) -> Json:
    """Neither flags nor TOML have a null, so both spell it."""
    return {name: None if value == "None" else value for name, value in values.items()}


def build(form: type[T], values: Mapping[str, Any]) -> T:
    """The form with these of its settings, converted from text where need be, and checked."""
    for name in values.keys() - flat_fields(form).keys():
        raise unknown_setting(name, list(flat_fields(form)))
    for name, (_, field) in flat_fields(form).items():
        if isinstance(values.get(name), bool) and field.type is not bool:  # pydantic would take 1
            raise InputError(f"`{name}` must be a number or text, not {values[name]}")
    try:
        return _adapter(cast(Hashable, form)).validate_python(_nested(form, values))
    except pydantic.ValidationError as invalid:
        raise InputError(_complaint(invalid.errors()[0], form)) from None


def unknown_setting(name: str, known: list[str]) -> InputError:
    import difflib

    close = difflib.get_close_matches(name, known, 1)
    cure = f"did you mean `{close[0]}`?" if close else "see the manual for the list"
    return InputError(f"there is no setting `{name}`: {cure}")


@functools.cache
def _adapter(form: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(form)


def _nested(form: Any, values: Mapping[str, Any]) -> Json:
    nested = {}
    for field in dataclasses.fields(form):
        if dataclasses.is_dataclass(field.type):
            nested[field.name] = _nested(field.type, values)
        elif field.name in values and "hidden" not in field.metadata:
            nested[field.name] = values[field.name]
    return nested


def _complaint(error: Any, form: Any) -> str:
    name = next((part for part in error["loc"][::-1] if part in flat_fields(form)), None)
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing":
        return f"`{name}` is missing: give it"
    limit = _LIMITS.get(error["type"], "").format(**error.get("ctx", {}))
    rule = limit or error["msg"].removeprefix("Input should be ").partition(",")[0]
    return f"`{name}` must be {rule}, not {error['input']}"
