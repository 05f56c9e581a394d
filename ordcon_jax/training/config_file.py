"""Settings as a TOML file: reading a user's, and writing the one that repeats a run."""

import contextvars
import importlib.metadata
import os
import platform
import tomllib

import tomli_w

from age_datasets import DataOptions, InputError
from age_datasets.results import Json, as_json
from age_datasets.storage.files import as_path, read_start
from ordcon_jax.settings import from_text

# The command line that is running, if one is.
COMMAND = contextvars.ContextVar("command", default="")

_NOTES = "made_with"
_PACKAGES = ("ordcon-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_MOST_BYTES = 10**6


def read_config_file(location: str | os.PathLike[str]) -> Json:
    """Its settings by their flat names. Tables only group them."""
    if not (path := as_path(location)).exists() or path.is_dir():
        raise InputError(f"{location} is not a file: check the path")
    if len(content := read_start(path, _MOST_BYTES + 1)) > _MOST_BYTES:
        raise InputError(f"{location} is over 1 MB: give a file of settings")
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{location} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{location} is not TOML ({error}): write lines like batch_size = 64 or task = "age"'
        ) from None
    document.pop(_NOTES, None)
    settings: Json = {}
    for key, value in document.items():
        for name, setting in value.items() if isinstance(value, dict) else [(key, value)]:
            if (name := name.replace("-", "_")) in settings:
                raise InputError(f"{location} gives {name} twice: keep one")
            settings[name] = setting
    return from_text(settings)


def config_text(
    kind: str, preset: str | None, source: str, options: DataOptions, settings: Json
) -> str:
    """Every setting is written, so that a changed default cannot change the repeat."""
    document = ({"preset": preset} if preset else {}) | settings
    repeat = 'ordcon_jax.fit(inputs, labels, groups, config="config.toml")'
    if source:
        document = {"data": source} | as_json(options) | document
        repeat = f"ordcon {kind} --config config.toml --out NEW"
    if kind == "crossval":
        del document["fold"]
    notes = {
        "command": COMMAND.get() or f"{kind}, called from Python",
        "python": platform.python_version(),
    }
    notes |= {name: importlib.metadata.version(name) for name in _PACKAGES}
    spelt = {name: "None" if value is None else value for name, value in document.items()}
    return f"# To repeat this run: {repeat}\n\n{tomli_w.dumps(spelt | {_NOTES: notes})}"
