"""Things that settings and stored models refer to by name."""

import pkgutil
from collections.abc import Iterator
from typing import Generic, TypeVar

from age_datasets import InputError

T = TypeVar("T")


class Registry(Generic[T]):
    """Ours are listed as "module:attribute", so that naming them imports no JAX."""

    def __init__(self, kind: str, built_in: dict[str, str]) -> None:
        self._kind, self._built_in = kind, built_in
        self._added: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        """An entry of the user's own may be replaced, as running a notebook's cell again does."""
        self.check_name(name, entry)
        self._added[name] = entry

    def check_name(self, name: str, entry: T) -> None:
        if name in self._built_in and entry != self[name]:
            raise InputError(f"{name} is the name of a built-in {self._kind}: choose another")

    def __getitem__(self, name: str) -> T:
        if name in self._built_in:
            return pkgutil.resolve_name(self._built_in[name])
        if name not in self._added:
            raise InputError(
                f"there is no {self._kind} {name!r}: choose from {', '.join(self)}, or first give "
                "your own to ordcon_jax.register"
            )
        return self._added[name]

    def is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def __iter__(self) -> Iterator[str]:
        return iter(self._built_in | dict.fromkeys(self._added))
