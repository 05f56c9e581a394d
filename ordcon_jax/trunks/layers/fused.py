"""Marks on functions that ONNX has one operator for, which runs far faster than their steps."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

F = TypeVar("F", bound=Callable[..., Any])

# An operator and its attributes, by the name of the call that a traced program shows.
FUSED: dict[str, tuple[str, dict[str, Any]]] = {}


def as_one_operator(operator: str, **attributes: Any) -> Callable[[F], F]:
    def mark(function: F) -> F:
        function.__name__ = f"as_{operator}"
        FUSED[function.__name__] = operator, attributes
        return cast(F, jax.jit(function))

    return mark
