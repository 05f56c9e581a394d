"""The `ordcon` command: parse, call the library, print."""

import importlib
import io
import os
import shlex
import sys
from collections.abc import Sequence
from typing import NamedTuple


class Command(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "data": Command("prepare", "Prepare a data set and summarise it."),
    "store": Command("store", "List the prepared data, or remove some of it."),
    "train": Command("train", "Train and evaluate one fold. Run it again to resume."),
    "eval": Command("eval", "Score a model on its held-out rows, or on another set."),
    "crossval": Command("crossval", "Train and score every fold. Run it again to resume."),
    "experiment": Command("experiment", "Compare values of any setting. Run it again to resume."),
    "compare": Command("compare", "Set finished runs against each other, with paired intervals."),
    "report": Command("report", "Write one self-contained HTML page about runs."),
    "calibrate": Command("calibrate", "Fit a model's intervals or threshold to your own data."),
    "predict": Command("predict", "Estimate age, or a model's own label, in photos or a table."),
    "verify": Command("verify", "Tell whether two photos show one person."),
    "enrol": Command("enrol", "Keep a gallery of known people: add, remove or list them."),
    "identify": Command("identify", "Find the people in photos in a gallery."),
    "export": Command("export", "Write a model as a bundle, ONNX, StableHLO or safetensors."),
    "synthesize": Command("synthesize", "Train the ageing generator, and measure it."),
    "ifp": Command("ifp", "Score Individualized Face Pairing under a protocol."),
}

_MISUSED = 2


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        listing = "\n".join(f"  {command:<11} {one.summary}" for command, one in COMMANDS.items())
        print(f"usage: ordcon COMMAND [--help] ...\n\n{listing}")
        return 0
    from ordcon_jax.cli.failures import Failure

    if name not in COMMANDS:
        choices = ", ".join(COMMANDS)
        return Failure(f"there is no command {name}: choose from {choices}", _MISUSED).told()

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the locale cannot show

    from ordcon_jax.cli.process import collecting_seldom, keep_compiled_programs, logging_to_stderr
    from ordcon_jax.training.config_file import COMMAND

    command = COMMAND.set(shlex.join(["ordcon", name, *rest]))
    try:
        with logging_to_stderr(), collecting_seldom():
            keep_compiled_programs()
            # Each command imports only what it needs; JAX alone takes longer than --help may.
            return importlib.import_module(f"{__name__}.{COMMANDS[name].module}").run(rest) or 0
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, KeyboardInterrupt) as error:
        if not (failure := Failure.of(error)):
            raise
        return failure.told()
    finally:
        COMMAND.reset(command)
