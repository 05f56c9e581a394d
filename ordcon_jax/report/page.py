"""Putting the page together."""

import os
from collections.abc import Sequence

import jinja2
from etils import epath

from age_datasets import InputError
from age_datasets.storage.files import as_path, read_start, write_whole
from ordcon_jax.formatting import printable
from ordcon_jax.report.answers import answer
from ordcon_jax.report.definitions import definitions
from ordcon_jax.report.differences import difference_sections
from ordcon_jax.report.estimates import estimate_sections
from ordcon_jax.report.feature_space import feature_space_sections
from ordcon_jax.report.recognition import recognition_sections
from ordcon_jax.report.subjects import read_subjects
from ordcon_jax.report.training import training_sections

_SIGNATURE = b'<meta name="generator" content="ordcon report">'


def write_report(
    runs: Sequence[str],
    out: str | os.PathLike[str],
    *,
    source: str | None = None,
    show_faces: bool = False,
) -> epath.Path:
    """Write one page that needs no other file, script or network.

    Args:
        runs: Folders of runs, cross-validations or experiments, or files of `ordcon ifp`.
        source: The runs' data, if it has moved.
    """
    path = as_path(out)
    if path.exists() and not _is_report(path):
        raise InputError(f"{out} exists and is not a report: choose another `out`")
    subjects = read_subjects(runs, source)
    sections = [
        *difference_sections(subjects),
        *estimate_sections(subjects, show_faces),
        *recognition_sections(subjects),
        *feature_space_sections(subjects, show_faces),
        *training_sections(subjects),
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        finalize=lambda value: printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        subjects=subjects,
        answers=list(map(answer, subjects)),
        sections=[section for section in sections if section.panels],
        definitions=definitions(subjects),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, page.encode())
    return path


def _is_report(path: epath.Path) -> bool:
    if path.is_dir():
        return False
    start = read_start(path, 400)
    return not start or _SIGNATURE in start
