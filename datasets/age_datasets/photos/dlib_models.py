"""dlib and its model files, checked against their hashes."""

import bz2
import functools
import hashlib
import io
import os
from pathlib import Path
from types import ModuleType

from age_datasets.errors import InputError
from age_datasets.storage.files import as_path, write_whole

MODELS_URL = "https://github.com/davisking/dlib-models/raw/master"
FOLDER_VARIABLE = "ORDCON_DLIB_MODELS"

FILES = {
    "68": "shape_predictor_68_face_landmarks.dat",
    "5": "shape_predictor_5_face_landmarks.dat",
    "descriptor": "dlib_face_recognition_resnet_model_v1.dat",
}
_SHA256 = {
    "68": "fbdc2cb80eb9aa7a758672cbfdda32ba6300efe9b6e6c7a299ff7e736b11b92f",
    "5": "c4b1e9804792707d3a405c2c16a80a20269e6675021f64a41d30fffafbc41888",
    "descriptor": "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
}


def import_dlib() -> ModuleType:
    try:
        import dlib
    except ImportError:
        raise InputError(
            "this needs dlib: install ordcon-jax with its [dlib] or [dlib-bin] extra or, where it "
            'only finds the faces, use `landmarks="yunet"`'
        ) from None
    return dlib


@functools.cache
def model_path(model: str) -> str:
    """The verified file of a model in `FILES`, from `ORDCON_DLIB_MODELS` or dlib's repository."""
    import platformdirs

    import_dlib()
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder, FILES[model])
        if not path.is_file():
            raise InputError(f"{path} is missing: unpack it there, or unset {FOLDER_VARIABLE}")
    else:
        path = platformdirs.user_cache_path("ordcon-jax") / "dlib" / FILES[model]
        if not path.is_file():
            _download(model, path)
    if not _is_genuine(model, path.read_bytes()):
        raise InputError(f"{path} is not dlib's file (wrong SHA-256): delete or replace it")
    return str(path)


def _is_genuine(model: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == _SHA256[model]


def _download(model: str, path: Path) -> None:
    import pooch

    url = f"{MODELS_URL}/{path.name}.bz2"
    cure = f"unpack it into a folder and set {FOLDER_VARIABLE} to that folder"
    path.parent.mkdir(parents=True, exist_ok=True)
    download = io.BytesIO()
    try:
        pooch.HTTPDownloader(progressbar=False)(url, download, None)
        content = bz2.decompress(download.getvalue())
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot download {url} ({type(error).__name__}): {cure}") from None
    if not _is_genuine(model, content):
        raise InputError(f"{url} has the wrong SHA-256: get dlib's own file, {cure}")
    write_whole(as_path(path), content)
