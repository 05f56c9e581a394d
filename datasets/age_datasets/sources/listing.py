"""Finding the files and the photos in a folder."""

import os
from pathlib import Path

# Those that Pillow cannot decode are here too, so that they are reported and not overlooked.
PHOTO_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in (  # noqa: SIM905
        "jpg jpeg jpe jfif png bmp gif tif tiff webp avif pgm ppm heic heif hif "
        "jp2 j2k jpf jpx jxl mpo pbm pnm pcx tga psd dib dcm dng raw cr2 cr3 nef arw orf raf rw2"
    ).split()
)
_SIDECAR_SUFFIXES = (".pts", ".txt", ".csv", ".tsv", ".json", ".xml", ".md", ".mat", ".npy")
_COMMON_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "JPEG2000", "AVIF", "HEIF")


def is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)


def is_misnamed_photo(path: Path) -> bool:
    """An image whose name does not say so."""
    from PIL import Image

    from age_datasets.photos.decoding import open_image

    if path.name.lower().endswith(PHOTO_SUFFIXES + _SIDECAR_SUFFIXES) or not path.is_file():
        return False
    try:
        with open_image(path, _COMMON_FORMATS):
            return True
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def list_files(folder: Path) -> list[str]:
    """Sorted relative names of the files below `folder`, without hidden and system files.

    Links to folders come last, so a folder that has a name of its own is listed under that.
    """

    def visible(name: str) -> bool:
        return not name.startswith(".") and name != "__MACOSX"

    def refuse(error: OSError) -> None:
        raise error

    names: list[str] = []
    visited, tops = set(), [folder]
    for top in tops:
        for parent, folders, files in os.walk(top, onerror=refuse):
            if (real := os.path.realpath(parent)) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(filter(visible, folders))
            tops += (link for name in folders if (link := Path(parent, name)).is_symlink())
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
            names += (prefix + name for name in files if visible(name))
    return sorted(names)
