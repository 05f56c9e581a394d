"""What the light install does. `.ci/test-light` runs this file in it, so it imports no more.

The stored exports were trained on drawn faces.
"""

import http.client
import io
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ordcon_jax
from age_datasets.drawing import draw_face

ROOT = Path(__file__).parent.parent
EXPORTS = ROOT / "tests/stored/exports"
HEAVY = {"jax", "jaxlib", "flax", "optax", "orbax", "tensorflow_datasets", "dlib", "onnx"}
HEAVY |= {"scipy", "sklearn", "skimage", "matplotlib", "jaxtyping", "psutil", "jinja2"}


def lightly(*arguments, folder):
    """Python's output, with the heavy packages out of reach."""
    blocker = f"""
import sys

class Absent:
    def find_spec(name, *_):
        if name in {HEAVY}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent)
"""
    code, *rest = arguments
    command = [sys.executable, "-c", blocker + code, *map(str, rest)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def ordcon(*arguments, folder):
    main = "from ordcon_jax.cli import main; sys.exit(main(sys.argv[1:]))"
    return lightly(main, *arguments, folder=folder)


def test_stored_exports_give_what_they_gave():
    crops = np.asarray(Image.open(ROOT / "tests/stored/format-1/drawn-crops.png"))
    crops = crops.reshape(2, 128, 128, 3)
    expected = json.loads((EXPORTS / "answers.json").read_text())
    age, identity = (ordcon_jax.load(EXPORTS / f"{name}.onnx") for name in ("age", "identity"))
    np.testing.assert_allclose(age.predict(crops), expected["ages"], atol=2e-3)
    answer = identity.verify(*crops, aligned=True)
    np.testing.assert_allclose([answer.score, answer.threshold], expected["identity"], atol=1e-4)
    assert identity.fingerprint == expected["fingerprint"]
    assert "no proof of age" in age.card


def test_the_commands_go_from_photo_to_answer(tmp_path):
    def answer(*arguments):
        done = ordcon(*arguments, "--json", folder=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    for person in range(70, 73):
        (folder := tmp_path / "people" / f"p{person}").mkdir(parents=True)
        draw_face(person, 30).photo.save(folder / "1.jpg")
    draw_face(71, 32, 1).photo.save(tmp_path / "new.avif", quality=95)
    draw_face(71, 4).photo.save(tmp_path / "child.png")
    age, who = EXPORTS / "age.onnx", EXPORTS / "identity.onnx"

    adult, child = answer("predict", age, "new.avif", "child.png", "--draw", "drawn")
    assert child["age"] + 15 < adult["age"] < adult["high"]
    assert (tmp_path / "drawn" / "new.jpg").exists()
    same, other = (answer("verify", who, "new.avif", f"people/p{n}/1.jpg") for n in (71, 72))
    assert same["score"] > other["score"]
    answer("enrol", who, "people", "--gallery", "known")
    for gallery in ("known", "people"):
        (found,) = answer("identify", who, "new.avif", "--gallery", gallery)
        assert found["matches"][0]["person"] == "p71"


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (("predict", ROOT / "tests/stored/format-1/age-run", "a.jpg"), "light install"),
        (("train", "--out", "run"), "light install"),
        (("predict", EXPORTS / "age.onnx", "a.jpg", "--landmarks", "68"), "dlib"),
    ],
)
def test_what_it_lacks_is_named_in_one_line(arguments, cure, tmp_path):
    draw_face(1, 30).photo.save(tmp_path / "a.jpg")
    done = ordcon(*arguments, folder=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(rf"ordcon: .*{cure}.*\n", done.stderr)


def test_the_manuals_examples(tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        done = lightly(example, folder=tmp_path)
        assert done.returncode == 0, done.stderr


def test_the_service():
    def post(body, **headers):
        connection = http.client.HTTPConnection(address, timeout=60)
        connection.request("POST", "/", body, headers)
        response = connection.getresponse()
        return response.status if response.status != 200 else json.load(response)

    draw_face(70, 40).photo.save(photo := io.BytesIO(), "JPEG")
    (expected,) = ordcon_jax.load(EXPORTS / "age.onnx").predict_age(photo.getvalue())
    command = [sys.executable, ROOT / "examples/serve.py", EXPORTS / "age.onnx", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip().removeprefix("http://")
            assert address.startswith("127.0.0.1:")
            assert post(photo.getvalue())[0]["age"] == pytest.approx(expected.age)
            assert "not a readable image" in post(b"a.jpg")[0]["error"]
            assert post(b"", **{"Content-Length": str(2**30)}) == 400
        finally:
            server.kill()


def test_it_is_the_same_release_with_fewer_dependencies():
    whole, light = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "light")
    )
    assert set(light["dependencies"]) < set(whole["dependencies"])
    assert light["version"] == f"{whole['version']}+light"
    for key in ("name", "requires-python", "scripts"):
        assert light[key] == whole[key]
