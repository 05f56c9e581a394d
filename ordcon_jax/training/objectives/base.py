"""What the trainer asks of an objective, and what it gives its loss."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from age_datasets import InputError
from age_datasets.results import Json
from ordcon_jax.losses.collectives import gather
from ordcon_jax.losses.conventions import TEMPERATURE
from ordcon_jax.models.heads import HEADS, Head
from ordcon_jax.training.config import Loss


class Outputs(NamedTuple):
    """One device's part of a batch, with one row per view. Give `scope` to each loss.

    Attributes:
        features: `[N, d]`.
        scores: What the objective's head gives, if it has one.
        targets: `[N]` labels on their learned scale, where they spread like ages in years.
        labels: `[N]` indices of the labels' groups.
        sources: `[N]` numbers that the views of one input share.
        proxies: `[A, d]`, if the objective has them.
        label_values: `[A]` the groups' values, on the learned scale.
        scope: `where` and `axis_name`.
        size: The rows of all devices' parts, less the padding at their end.
    """

    features: jax.Array
    scores: Any
    targets: jax.Array
    labels: jax.Array
    sources: jax.Array
    proxies: Any
    label_values: jax.Array
    temperature: float
    settings: Loss
    scope: dict[str, Any]
    size: int


@dataclasses.dataclass(frozen=True, eq=False)
class Objective:
    """A loss with all that belongs to it.

    Attributes:
        loss: From `Outputs` to the whole batch's scalar.
        head: What the loss trains and the model answers by. Without one, the loss trains
            features, and a linear head follows by L1.
        proxies: Whether it learns a proxy for each group of labels.
        temperature: Its default.
        defaults: Settings that suit it, by their names in `make_config`.
        needs: Settings that it cannot do without.
    """

    name: str
    loss: Callable[[Outputs], jax.Array]
    head: Head | None = None
    proxies: bool = False
    temperature: float = TEMPERATURE
    defaults: Json = dataclasses.field(default_factory=dict)
    needs: Json = dataclasses.field(default_factory=dict)

    def head_under(self, settings: Loss) -> Head | None:
        return (self.head and settings.smooth_logits and self.head.smooth) or self.head

    def register_heads(self) -> None:
        """A stored model finds its head by name."""
        for head in filter(None, (self.head, self.head and self.head.for_grades)):
            HEADS.add(head.name, head)

    @classmethod
    def of(cls, loss: Callable[..., jax.Array]) -> "Objective":
        """From a function with `ordcon_loss`'s signature, or any of its keywords."""
        try:
            inspect.signature(loss).bind_partial("features", "labels", "proxies")
        except TypeError:
            raise InputError(
                "`objective` must be a name, an Objective, or a function that takes features, "
                "labels and proxies as ordcon_loss does"
            ) from None
        name = getattr(getattr(loss, "func", loss), "__name__", type(loss).__name__)
        return cls(f"{name}()", _LikeOrdCon(loss), proxies=True)


@dataclasses.dataclass(frozen=True)
class _LikeOrdCon:
    function: Callable[..., jax.Array]

    def __call__(self, outputs: Outputs) -> jax.Array:
        taken = inspect.signature(self.function).parameters
        arguments, scope = (outputs.features, outputs.labels), outputs.scope
        if not scope.keys() <= taken.keys():  # so it must be given the whole batch, unpadded
            arguments = tuple(a[: outputs.size] for a in gather(arguments, scope["axis_name"]))  # type: ignore[assignment]
            scope = {"where": jnp.ones(outputs.size, bool), "axis_name": None}
        options = scope | {"label_values": outputs.label_values}
        own = taken.get("temperature")
        if outputs.settings.temperature or not own or own.default is own.empty:
            options["temperature"] = outputs.temperature
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
            options = {name: value for name, value in options.items() if name in taken}
        return self.function(*arguments, outputs.proxies, **options)
