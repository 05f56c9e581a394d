"""Telling whether a run is being resumed with the same arrays and the same code."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from age_datasets.storage.records import checksum
from ordcon_jax.inference.intake import blocks
from ordcon_jax.training.objectives import OBJECTIVES
from ordcon_jax.training.presets import Recipe
from ordcon_jax.trunks import TRUNKS

_MOST_BLOCKS = 64
_LIBRARIES = ("jax", "flax", "optax", "numpy", "ordcon_jax", "builtins")
_DEEPEST = 8


def array_fingerprint(array: Any) -> str:
    """Of all rows or, beyond 500 million numbers, of that many spread evenly over them."""
    parts, digest = list(blocks(array)), hashlib.sha256(checksum(list(array.shape)).encode())
    for rows in parts[:: -(-len(parts) // _MOST_BLOCKS)]:
        digest.update(np.ascontiguousarray(array[rows]).tobytes())
    return digest.hexdigest()[:16]


def weights_fingerprint(variables: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(variables):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:16]


def code_fingerprints(recipe: Recipe) -> dict[str, str]:
    """Of the parts that are the user's own, which may be edited and keep their names."""
    parts: dict[str, tuple[Any, Any]] = {
        "trunk": (recipe.trunk, TRUNKS),
        "objective": (recipe.objective, OBJECTIVES),
    }
    own = {kind: part for kind, (part, known) in parts.items() if not known.is_built_in(part.name)}
    own |= {"trunk": recipe.trunk} if recipe.trunk.own_arrays else {}
    return {kind: code_fingerprint(part) for kind, part in own.items()}


def code_fingerprint(part: object) -> str:
    return checksum(_stated(part, _DEEPEST))


def _stated(thing: Any, depth: int) -> Any:
    """As JSON: the fields of a module, and the source and captured values of a function."""
    if thing is None or isinstance(thing, str | int | float):
        return thing
    if isinstance(thing, np.ndarray | np.generic | jax.Array):
        return weights_fingerprint(thing)
    parts: Any = ()
    if isinstance(thing, Mapping):
        parts = [[str(name), thing[name]] for name in sorted(thing, key=str)]
    elif isinstance(thing, list | tuple):
        parts = thing
    elif isinstance(thing, functools.partial):
        parts = thing.func, thing.args, thing.keywords
    elif inspect.isfunction(thing) and not _is_of_a_library(thing):
        # Not lists or dicts: a function may be using them to keep notes.
        captured = inspect.getclosurevars(thing)
        values = {**captured.nonlocals, **captured.globals}
        parts = [thing.__defaults__, thing.__kwdefaults__]
        parts += [value for value in values.values() if callable(value) or np.isscalar(value)]
    elif dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        fields = (field.name for field in dataclasses.fields(thing) if field.name != "parent")
        parts = [getattr(thing, name) for name in fields]
    return [_code(thing), *(_stated(part, depth - 1) for part in parts if depth)]


def _code(thing: Any) -> str:
    named = thing if hasattr(thing, "__name__") else type(thing)
    with contextlib.suppress(OSError, TypeError):  # a prompt keeps no source
        if not _is_of_a_library(named):
            return " ".join(inspect.getsource(named).split())
    return named.__name__


def _is_of_a_library(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in _LIBRARIES
