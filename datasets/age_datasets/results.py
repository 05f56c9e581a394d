"""Typed results, which become JSON at the edge."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

Json = dict[str, Any]


def inline(**options: Any) -> Any:
    """A field whose own keys stand in its parent's JSON."""
    return dataclasses.field(metadata={"inline": True}, **options)


def if_known() -> Any:
    """A field that JSON leaves out while it is None."""
    return dataclasses.field(default=None, metadata={"if_known": True})


class Record(Mapping[str, Any]):
    """The base of a frozen dataclass that can also be read as its JSON: `result["mae"]`."""

    def to_json(self) -> Json:
        return _fields_as_json(self)

    @functools.cached_property
    def _json(self) -> Json:
        return self.to_json()

    def __getitem__(self, key: str) -> Any:
        return self._json[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._json)

    def __len__(self) -> int:
        return len(self._json)


def as_json(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_json()
    if dataclasses.is_dataclass(value):
        return _fields_as_json(value)
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value


def _fields_as_json(record: Any) -> Json:
    keys: Json = {}
    for field in dataclasses.fields(record):
        value = as_json(getattr(record, field.name))
        if "inline" in field.metadata:
            keys |= value or {}
        elif value is not None or "if_known" not in field.metadata:
            keys[field.name] = value
    return keys


def nested(form: Any, keys: Json) -> Json:
    """JSON with the keys of each inline field under that field's name again."""
    fields = dataclasses.fields(form) if dataclasses.is_dataclass(form) else ()
    inner = {field.name: nested(field.type, keys) for field in fields if "inline" in field.metadata}
    return keys | inner if inner else keys
