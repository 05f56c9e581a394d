import bz2
import functools
import http.server
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from age_datasets import Framing, InputError
from age_datasets.drawing import draw_face
from age_datasets.photos import decoding, dlib_models
from age_datasets.photos.cropping import crop_face, eye_positions
from age_datasets.photos.detection import find_faces


@pytest.mark.parametrize(
    "eyes", [[[60, 90], [100, 70]], [[300, 200], [700, 330]], [[8, 6], [30, 8]]]
)
def test_the_eyes_land_where_the_framing_says(eyes):
    eyes = np.array(eyes)
    photo, radius = Image.new("RGB", (900, 700)), round(np.linalg.norm(eyes[1] - eyes[0]) / 10)
    for eye, colour in zip(eyes.tolist(), ("red", "lime"), strict=True):
        ImageDraw.Draw(photo).circle(eye, radius, colour)
    crop = crop_face(photo, eyes, Framing())
    found = [np.argwhere(crop[..., channel] > 127).mean(0)[::-1] for channel in (0, 1)]
    np.testing.assert_allclose(found, eye_positions(Framing()), atol=0.35)


@pytest.mark.parametrize("landmarks", ["68", "5"])
@pytest.mark.parametrize("scale", [0.4, 1, 8], ids=["small", "plain", "huge"])
def test_dlib_finds_the_eyes(landmarks, scale):
    photo, eyes = draw_face(2, 30)
    found = (
        find_faces(photo.resize((round(photo.width * scale),) * 2), landmarks)[0].points[:2] / scale
    )
    assert np.abs(found - eyes).max() < 0.12 * np.linalg.norm(eyes[1] - eyes[0])


def test_dlib_finds_the_eyes_of_a_strongly_tilted_head():
    photo, eyes = draw_face(2, 30)
    turned = photo.rotate(-50, Image.Resampling.BICUBIC, fillcolor=photo.getpixel((0, 0)))
    found, drawn = (
        (points - 95.5) @ [1, 1j] for points in (find_faces(turned, "68")[0].points[:2], eyes)
    )
    assert np.abs(found - drawn * np.exp(1j * np.radians(50))).max() < 5


def test_the_dominant_face_comes_first():
    group = Image.new("RGB", (600, 320), "grey")
    group.paste(draw_face(2, 30).photo, (0, 60))
    group.paste(draw_face(3, 40).photo.resize((320, 320)), (270, 0))
    assert [face.box[0] > 270 for face in find_faces(group, "68")] == [True, False]


def test_unusual_pixel_formats(tmp_path, monkeypatch):
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert decoding.read_photo(tmp_path / "deep.png").getpixel((0, 0)) == (128, 128, 128)
    assert decoding.read_photo(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)
    monkeypatch.setattr(decoding, "MAX_PIXELS", 15)
    with pytest.raises(InputError, match="megapixels"):
        decoding.read_photo(tmp_path / "deep.png")


def test_models_are_downloaded_and_checked(tmp_path, monkeypatch):
    genuine = Path(os.environ["ORDCON_DLIB_MODELS"], dlib_models.FILES["5"]).read_bytes()
    (tmp_path / f"{dlib_models.FILES['5']}.bz2").write_bytes(bz2.compress(genuine, 1))
    (tmp_path / f"{dlib_models.FILES['68']}.bz2").write_bytes(bz2.compress(b"something else"))
    (tmp_path / f"{dlib_models.FILES['descriptor']}.bz2").write_bytes(bz2.compress(b"cut")[:-9])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    model_path = dlib_models.model_path.__wrapped__
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(dlib_models, "MODELS_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
        monkeypatch.delenv("ORDCON_DLIB_MODELS")
        assert Path(model_path("5")).read_bytes() == genuine
        with pytest.raises(InputError, match="wrong SHA-256"):
            model_path("68")
        with pytest.raises(InputError, match=r"cannot download.*ORDCON_DLIB_MODELS"):
            model_path("descriptor")
        server.shutdown()
    assert len(list((tmp_path / "cache" / "dlib").iterdir())) == 1
