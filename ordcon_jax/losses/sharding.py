"""Letting the losses run on meshes with Explicit axes, which `jax.make_mesh` makes by default."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import jax
from jax.sharding import NamedSharding, PartitionSpec

Arguments = ParamSpec("Arguments")


def on_any_mesh(loss: Callable[Arguments, jax.Array]) -> Callable[Arguments, jax.Array]:
    """Hand the Explicit axes to the compiler for the length of the call.

    Rows against rows would need one mesh axis on two array axes, which no explicit type allows.
    """

    @functools.wraps(loss)
    def on_mesh(*args: Arguments.args, **kwargs: Arguments.kwargs) -> jax.Array:
        given = dict(enumerate(args)) | kwargs
        placed = [name for name, value in given.items() if _explicit_axes(value)]
        if not placed:
            return loss(*args, **kwargs)

        def of_placed(*arrays: jax.Array) -> jax.Array:
            named: dict[Any, Any] = given | dict(zip(placed, arrays, strict=True))
            positional = [named.pop(place) for place in range(len(args))]
            return loss(*positional, **named)

        arrays = [given[name] for name in placed]
        mesh = jax.typeof(arrays[0]).sharding.mesh
        whole = NamedSharding(mesh, PartitionSpec())
        automatic = jax.sharding.auto_axes(of_placed, axes=mesh.explicit_axes, out_sharding=whole)
        # Outside `jax.set_mesh`, only a compiled function can place an array on the mesh.
        return (jax.jit(automatic) if jax.sharding.get_abstract_mesh().empty else automatic)(
            *arrays
        )

    return on_mesh


def _explicit_axes(value: object) -> tuple[Any, ...]:
    return jax.typeof(value).sharding.mesh.explicit_axes if isinstance(value, jax.Array) else ()
