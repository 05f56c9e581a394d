"""The scripts in examples/. test_light.py runs the service."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_sharded_loop_learns(example):
    error, devices = re.findall(r"[\d.]+", example("sharded_loop.py"))
    assert float(error) < 0.5 and devices == "4"


def test_the_table_is_fitted(example, one_device, tmp_path):
    error, baseline, _, inside = map(
        float, re.findall(r"[\d.]+", example("fit_table.py", tmp_path))
    )
    assert error < 0.9 * baseline and inside >= 85


def test_the_gallery_finds_and_forgets(example, tmp_path):
    text = example("gallery.py", ROOT / "tests/stored/exports/identity.onnx", tmp_path / "known")
    assert text == "Closest: face 71\nLeft: face 70, face 72\n"
