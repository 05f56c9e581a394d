"""The tree of everything that is trained, and what it starts from."""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from age_datasets import InputError
from ordcon_jax.inference.bundle import read_bundle
from ordcon_jax.models.encoder import Architecture, Encoder, Head, Variables

_PROXY_SPREAD = 0.1  # the losses ignore scale, so small proxies are quick to move


def part(variables: Variables, name: str) -> Variables:
    """One module's variables, in every collection that it has."""
    return {kind: modules[name] for kind, modules in variables.items() if name in modules}


def with_part(variables: Variables, name: str, values: Variables) -> Variables:
    return variables | {kind: variables.get(kind, {}) | {name: values[kind]} for kind in values}


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def random_variables(
    seed: int, plan: Architecture, proxies: int, heads: tuple[tuple[str, Head], ...]
) -> Variables:
    encoder_key, proxy_key = jax.random.split(jax.random.key(seed))
    encoder = dict(Encoder(plan).init(encoder_key, jnp.zeros((1, *plan.input_shape))))
    points = _PROXY_SPREAD * jax.random.normal(proxy_key, (proxies, plan.age_width))
    variables = with_part({"params": {"proxies": points}}, "encoder", encoder)
    for name, head in heads:
        variables = with_part(variables, name, dict(head.init(proxy_key, points)))
    return variables


def inherit(encoder: Variables, ours: Architecture, source: str) -> Variables:
    """The encoder, with every layer that the run or bundle at `source` has too.

    Proxies and heads depend on the ages and people at hand, so they start afresh.
    """
    parent = read_bundle(source)
    theirs = parent.architecture
    size = ours.input_size if theirs.takes_images else theirs.input_size
    if dataclasses.replace(theirs, input_size=size, identity_width=ours.identity_width) != ours:
        raise InputError(
            f"{source} has another network: use --backbone {theirs.backbone} "
            f"--feature-width {theirs.age_width} --adapter-width {theirs.adapter_width}"
        )
    for name in encoder["params"].keys() & parent.variables["params"].keys():
        encoder = with_part(encoder, name, part(parent.variables, name))
    return encoder
