"""`ordcon` in a hurry, with the fault in `FAULT`: a signal's name or "error", and then when."""

import os
import signal

from buckets import hurry
from ordcon_jax.cli import main


def strike(kind):
    if kind == "error":
        raise ZeroDivisionError("a fault of this host's")
    os.kill(os.getpid(), signal.Signals[kind])


def before(owner, name, kind, applies=lambda *_: True):
    original = getattr(owner, name)

    def struck(*arguments):
        if applies(*arguments):
            strike(kind)
        return original(*arguments)

    setattr(owner, name, struck)


def arrange(kind, when):
    from ordcon_jax.evaluation import fold
    from ordcon_jax.training.engine.checkpoints import Checkpoints
    from ordcon_jax.training.tasks.ordered import OrderedTask

    if when == "scoring":
        before(fold, "score_split", kind)
    elif when == "saving":
        before(Checkpoints, "_publish", kind)
    elif when == "saved":
        before(Checkpoints, "save", kind, lambda checkpoints, *_: checkpoints.steps())
    else:
        before(OrderedTask, "batch", kind, lambda _, stage, step: step == int(when))


if __name__ == "__main__":
    hurry(setattr)
    if fault := os.environ.get("FAULT"):
        arrange(*fault.split())
    raise SystemExit(main())
