"""A dry run's plan, for people."""

from collections.abc import Iterator

from age_datasets.results import Json
from ordcon_jax.cli.output import table
from ordcon_jax.formatting import duration, in_bytes

_TITLES = ("stage", "steps", "batch", "a device", "a chunk", "memory a device", "a step")
_COUNTS = ("steps", "batch_size", "batch_per_device", "chunk_size")


def plan_lines(plan: Json) -> Iterator[str]:
    yield from table([(name, _text(value)) for name, value in plan["config"].items()])
    yield ""
    parts = ", ".join(f"{rows:,} {part}" for part, rows in plan["split"].items())
    yield f"The first of {plan['folds']} folds: {parts}" if plan["folds"] > 1 else f"Rows: {parts}"
    yield f"Devices: {plan['devices']}, with {in_bytes(plan['device_memory_bytes'])} each"
    rows = [
        (
            stage["name"],
            *(f"{stage[count]:,}" for count in _COUNTS),
            in_bytes(stage["memory_bytes"]),
            duration(stage["step_seconds"]) if stage["step_seconds"] else "too large to try here",
        )
        for stage in plan["stages"]
    ]
    yield from table([_TITLES, *rows])
    yield f"Compiled and timed in {plan['precision']} on {plan['measured_on']}"
    if plan["seconds"] is not None:
        yield f"On such devices it would take about {duration(plan['seconds'])}, beside compiling"
    yield "Nothing was trained, and no run was written."


def _text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)
