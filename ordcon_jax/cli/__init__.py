"""The `ordcon` command: parse, call the library, print."""

import importlib
import io
import os
import re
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
    "experiment": Command("experiment", "Compare objectives or settings. Run it again to resume."),
    "report": Command("report", "Write one self-contained HTML page about runs."),
    "calibrate": Command("calibrate", "Fit a model's intervals or threshold to your own data."),
    "predict": Command("predict", "Estimate age, or a model's own label, in photos or a table."),
    "verify": Command("verify", "Tell whether two photos show one person."),
    "enrol": Command("enrol", "Keep a gallery of known people: add, remove or list them."),
    "identify": Command("identify", "Find the people in photos in a gallery."),
    "export": Command("export", "Write a model as a bundle, StableHLO or ONNX."),
    "synthesize": Command("synthesize", "Train the ageing generator, and measure it."),
    "ifp": Command("ifp", "Score Individualized Face Pairing under a protocol."),
}

_INTERRUPTED, _MISUSED = 130, 2
_OUT_OF_MEMORY = "RESOURCE_EXHAUSTED|Out of memory"  # how XLA says it


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        listing = "\n".join(f"  {command:<11} {one.summary}" for command, one in COMMANDS.items())
        print(f"usage: ordcon COMMAND [--help] ...\n\n{listing}")
        return 0
    if name not in COMMANDS:
        return _fail(f"there is no command {name}: choose from {', '.join(COMMANDS)}", _MISUSED)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the locale cannot show

    from age_datasets import InputError
    from age_datasets.errors import StorageError
    from ordcon_jax.cli.output import with_flags
    from ordcon_jax.cli.process import logging_to_stderr
    from ordcon_jax.training.config_file import COMMAND
    from ordcon_jax.training.engine.signals import Stopped

    command = COMMAND.set(shlex.join(["ordcon", name, *rest]))
    try:
        with logging_to_stderr():
            # Each command imports only what it needs; JAX alone takes longer than --help may.
            return importlib.import_module(f"{__name__}.{COMMANDS[name].module}").run(rest) or 0
    except (InputError, StorageError) as error:
        return _fail(with_flags(str(error)), 1)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error}: check the path, its permissions and the free space", 1)
    except Stopped as stop:
        return _fail(str(stop), _INTERRUPTED)
    except KeyboardInterrupt:
        return _fail("interrupted", _INTERRUPTED)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search(_OUT_OF_MEMORY, str(error)):
            raise
        return _fail("out of memory: lower the batch, the image size or the widths", 1)
    finally:
        COMMAND.reset(command)


def _fail(message: str, status: int) -> int:
    print("ordcon:", " ".join(message.split()), file=sys.stderr)
    return status
