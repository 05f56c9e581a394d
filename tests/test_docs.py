"""The examples in the manual and in docstrings run."""

import doctest
import importlib.util
import pkgutil
import re
from pathlib import Path

import pytest

from ordcon_jax import losses

pytestmark = pytest.mark.usefixtures("one_device")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [
    *(module.name for module in pkgutil.iter_modules(losses.__path__, f"{losses.__name__}.")),
    *("ordcon_jax.training.presets", "ordcon_jax.training.fit", "ifp", "ifp.classifier"),
]


def examples_in(text):
    """Those with TFDS's records need a package that it brings only on Linux."""
    has_records = importlib.util.find_spec("array_record")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    return [example for example in examples if has_records or "tfds." not in example]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    assert "]]] -->\n<!-- [[[end]]]" not in text  # a table that was never filled
    for example in examples_in(text):
        exec(example, {})
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings
            ]


def test_the_released_manuals_examples_still_run(tmp_path, monkeypatch):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    today = "".join(page.read_text() for page in PAGES)
    released = (ROOT / "tests/stored/released-examples.md").read_text()
    for example in examples_in(released):
        if f"```python\n{example}```" not in today:  # the others have just been run
            exec(example, {})


def test_docstring_examples():
    results = [
        doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
        for name in MODULES
    ]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)
