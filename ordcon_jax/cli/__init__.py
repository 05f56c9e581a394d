"""The `ordcon` command: parse, call the library, print."""

import importlib
import io
import os
import re
import sys
from collections.abc import Sequence

COMMANDS = {
    "data": "Prepare a data set and summarise it.",
    "train": "Pre-train, fine-tune and evaluate one fold. Run it again to resume.",
    "eval": "Score a model on its held-out people, or on another set.",
    "crossval": "Train and score every fold of a protocol. Run it again to resume.",
    "experiment": "Compare objectives or settings, with intervals. Run it again to resume.",
    "report": "Write one self-contained HTML page about runs.",
    "predict": "Estimate ages in photos.",
    "verify": "Tell whether two photos show one person.",
    "identify": "Find the people in photos in a gallery.",
    "export": "Write a model as a bundle, StableHLO or ONNX.",
    "synthesize": "Train the ageing generator, and measure it.",
    "ifp": "Score Individualized Face Pairing under a protocol.",
}

_INTERRUPTED, _MISUSED = 130, 2
_OUT_OF_MEMORY = "RESOURCE_EXHAUSTED|Out of memory"  # how XLA says it


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        listing = "\n".join(f"  {command:<11} {summary}" for command, summary in COMMANDS.items())
        print(f"usage: ordcon COMMAND [--help] ...\n\n{listing}")
        return 0
    if name not in COMMANDS:
        return _fail(f"there is no command {name}: choose from {', '.join(COMMANDS)}", _MISUSED)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the locale cannot show

    from age_datasets import InputError
    from age_datasets.errors import StorageError
    from ordcon_jax.training.engine.signals import Stopped

    try:
        # Each command imports only what it needs; JAX alone takes longer than --help may.
        return (
            importlib.import_module(f"{__name__}.{name.replace('data', 'prepare')}").run(rest) or 0
        )
    except (InputError, StorageError) as error:
        return _fail(str(error), 1)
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


def _fail(message: str, status: int) -> int:
    print("ordcon:", " ".join(message.split()), file=sys.stderr)
    return status
