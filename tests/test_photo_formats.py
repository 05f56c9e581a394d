"""Photos as phones save them. All faces here are drawn."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

import age_datasets
import ordcon_jax
from age_datasets.drawing import draw_face
from age_datasets.photos.decoding import read_photo

# Linear sRGB to Display P3, and P3's primaries in an ICC profile's own space.
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
P3 = {
    b"r": (0.5151, 0.2412, -0.0011),
    b"g": (0.292, 0.6922, 0.0419),
    b"b": (0.1571, 0.0666, 0.7841),
}
COLOURS = np.array([[[225, 40, 35], [40, 190, 60], [214, 160, 130], [128, 128, 128]]], np.uint8)


def linear(levels):
    return np.where(levels < 10.3, levels / 255 / 12.92, ((levels / 255 + 0.055) / 1.055) ** 2.4)


def in_p3(levels):
    light = linear(levels) @ TO_P3.T
    return np.uint8(np.interp(light, linear(np.arange(256)), np.arange(256)).round())


def p3_profile():
    """sRGB's, with other primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for letter, xyz in P3.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(letter + b"XYZ") + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(part * 2**16) for part in xyz))
    return bytes(profile)


def encoded(pixels, format, **options):
    pillow_heif.register_heif_opener()
    patches = Image.fromarray(pixels.repeat(32, 0).repeat(32, 1))
    patches.save(file := io.BytesIO(), format, quality=95, **options)
    return file.getvalue()


def colours_in(content):
    return np.asarray(read_photo(io.BytesIO(content)), int)[16::32, 16::32]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_colour_profile_is_honoured(format):
    options = {"compression": "jpeg"} if format == "TIFF" else {}
    stored = in_p3(COLOURS)
    assert np.abs(colours_in(encoded(stored, format, **options)) - COLOURS).max() > 20
    content = encoded(stored, format, icc_profile=p3_profile(), **options)
    np.testing.assert_allclose(colours_in(content), COLOURS, atol=8)


@pytest.mark.parametrize("format", ["HEIF", "AVIF"])
@pytest.mark.parametrize("transfer", ["sRGB", "PQ", "HLG"])
def test_colour_codes_are_honoured(format, transfer):
    light = linear(COLOURS) @ TO_P3.T
    power, scene = (light * 203 / 10_000) ** (2610 / 16384), light * 0.26496
    code, signal = {
        "sRGB": (13, in_p3(COLOURS) / 255),
        "PQ": (16, ((3424 + 77216 * power) / (4096 + 76544 * power)) ** (2523 / 32)),
        "HLG": (
            18,
            np.where(
                scene < 1 / 12,
                np.sqrt(3 * scene),
                0.17883 * np.log(np.abs(12 * scene - 0.28467)) + 0.55991,
            ),
        ),
    }[transfer]
    content = bytearray(encoded(np.uint8((signal * 255).round()), format, save_nclx_profile=True))
    struct.pack_into(">HH", content, content.index(b"colrnclx") + 8, 12, code)
    np.testing.assert_allclose(colours_in(content), COLOURS, atol=14)


@pytest.mark.parametrize("profile", [b"no profile", p3_profile()[:200]], ids=["junk", "cut"])
def test_a_broken_profile_is_passed_over_as_viewers_do(profile):
    np.testing.assert_array_equal(colours_in(encoded(COLOURS, "PNG", icc_profile=profile)), COLOURS)


@pytest.mark.parametrize("suffix", ["HEIC", "heif", "avif"])
def test_a_phones_photo_is_taken_everywhere(suffix, stored, cli, tmp_path):
    pillow_heif.register_heif_opener()
    upright, exif = draw_face(70, 40).photo.crop((0, 0, 192, 180)), Image.Exif()
    exif[0x0112] = 6
    (path := tmp_path / "people" / "Ann" / f"age40.{suffix}").parent.mkdir(parents=True)
    wide = Image.fromarray(in_p3(np.asarray(upright))).rotate(90, expand=True)
    wide.save(path, quality=95, exif=exif.tobytes(), icc_profile=p3_profile())
    assert np.abs(np.asarray(read_photo(path), int) - upright).mean() < 2

    model = ordcon_jax.load(stored / "exports" / "age.onnx")
    ages = [one.age for one in model.predict_age([upright, path, path.read_bytes(), path.parent])]
    assert ages == pytest.approx(ages[:1] * 4, abs=1.5)
    (tmp_path / "list.csv").write_text(f"file,age\npeople/Ann/{path.name},40\n")
    for source in ("people", "list.csv"):
        assert age_datasets.load(tmp_path / source).ages.tolist() == [40]
    who = stored / "exports" / "identity.onnx"
    (found,) = cli.json("identify", who, path, "--gallery", tmp_path / "people")
    assert found["matches"][0]["score"] > 0.99

    path.write_bytes(path.read_bytes()[:-300])
    assert "image" in model.predict_age(path)[0].error
