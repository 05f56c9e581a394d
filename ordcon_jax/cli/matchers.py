"""Opening either kind of model that can tell people apart."""

from typing import Any

import ordcon_jax
from age_datasets import InputError
from age_datasets.storage.files import is_file


def open_matcher(path: str) -> Any:
    """An OrdCon run or bundle is a folder, and a saved IFP model is a file."""
    if is_file(path):
        from ifp import FaceMatcher

        return FaceMatcher.load(path)
    from ordcon_jax.inference.model import NO_IDENTITY

    if (model := ordcon_jax.load(path)).task != "identity":
        raise InputError(NO_IDENTITY)
    return model
