"""A user's own bundle or ONNX export, from a repository on the Hugging Face hub."""

from pathlib import Path

from age_datasets import InputError

_BUNDLE_FILES = ("model.json", "model.safetensors")


def download(name: str, revision: str) -> Path:
    """`name` is `owner/repository`, and then any folder or `.onnx` file in it."""
    import huggingface_hub

    parts = name.removeprefix("hf://").strip("/").split("/")
    if len(parts) < 2 or not {"", ".", ".."}.isdisjoint(parts) or not revision:
        raise InputError(f"`revision` goes with a name on the hub, like owner/model, not {name}")
    repository, is_export = "/".join(parts[:2]), len(parts) > 2 and name.lower().endswith(".onnx")
    files = [parts[2:]] if is_export else [[*parts[2:], file] for file in _BUNDLE_FILES]
    for file in files:
        try:
            path = Path(
                huggingface_hub.hf_hub_download(repository, "/".join(file), revision=revision)
            )
        except Exception as error:  # the hub's HTTP client has errors of its own
            raise InputError(
                f"cannot download {file[-1]} of {repository} at {revision} "
                f"({type(error).__name__}): check the name, the revision and your access"
            ) from None
        revision = path.parents[len(file) - 1].name  # its commit, since a branch may move meanwhile
    return path if is_export else path.parent
