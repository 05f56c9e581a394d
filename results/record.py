"""Run studies, and keep each one's result and config in the folder of its name.

python results/record.py FOLDER STUDY...

FOLDER holds the data under the names that `studies.toml` uses, and gets the runs, which resume.
"""

import importlib.metadata
import json
import platform
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path, PurePath
from typing import Any

import tomli_w

from age_datasets.threads import cores

HERE = Path(__file__).resolve().parent
_PACKAGES = ("ordcon-jax", "jax", "flax", "optax", "numpy", "scikit-learn")


def commands_of(study: str) -> list[str]:
    studies = tomllib.loads((HERE / "studies.toml").read_text())
    if study not in studies["studies"]:
        sys.exit(f"there is no study {study}: choose from {', '.join(studies['studies'])}")
    lines = studies["studies"][study].format_map(studies["flags"]).strip().splitlines()
    return [line.strip() for line in lines]


def _output_of(command: str, folder: Path) -> str:
    program, *words = shlex.split(command)
    start = ["-m", "ordcon_jax"] if program == "ordcon" else [str(HERE.parent / words.pop(0))]
    done = subprocess.run(
        [sys.executable, *start, *words], cwd=folder, stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        sys.exit(f"{command} failed")
    return done.stdout


def _device() -> str:
    """Asked in a process of its own, since JAX would keep a GPU's memory from the next study."""
    ask = [sys.executable, "-c", "import jax; print(jax.devices()[0].device_kind)"]
    return subprocess.check_output(ask, text=True).strip()


def _for_toml(value: Any) -> Any:
    """Without nulls, which TOML lacks, and without the folders of the machine that ran it."""
    if isinstance(value, dict):
        return {key: _for_toml(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_for_toml, value))
    if isinstance(value, str) and PurePath(value).is_absolute():
        return PurePath(value).name
    return "None" if value is None else value


def record(study: str, folder: Path) -> None:
    """The last command's output is the result: JSON, or else a table in Markdown."""
    commands = commands_of(study)
    text, name = [_output_of(command, folder) for command in commands][-1], "result.md"
    config: dict[str, Any] = {"commands": commands}
    if text.startswith("{"):
        result = json.loads(text)
        config["settings"] = result.pop("settings", {})
        config["arms"] = {arm["name"]: arm.pop("settings") for arm in result.get("arms", ())}
        text, name = json.dumps(result, indent=1) + "\n", "result.json"
    config["made_with"] = {package: importlib.metadata.version(package) for package in _PACKAGES}
    config["made_with"] |= {"python": platform.python_version(), "cores": cores()}
    config["made_with"]["device"] = _device()
    (HERE / study).mkdir(exist_ok=True)
    (HERE / study / name).write_text(text)
    filled = {key: value for key, value in config.items() if value}
    (HERE / study / "config.toml").write_text(tomli_w.dumps(_for_toml(filled)))


if __name__ == "__main__":
    for name in sys.argv[2:]:
        record(name, Path(sys.argv[1]))
