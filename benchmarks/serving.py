"""ONNX exports from photo to answer, beside release 0.1.0 and OpenCV.

python benchmarks/serving.py PHOTOS/ AGE.onnx IDENTITY.onnx [RELEASED_CHECKOUT ITS_AGE_RUN]

OpenCV gets the same files of YuNet and SFace, which must be in the folder in ORDCON_MODELS.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import onnx

import ordcon_jax
from age_datasets.photos.yunet_file import CHECKPOINT
from timing import race

SFACE_FILE = "face_recognition_sface_2021dec_int8bq.onnx"
EVERY = 2  # of the photos


def predict(*arguments: object, code: str = "") -> None:
    """The whole command, in a new process."""
    paths = {"PYTHONPATH": f"{code}{os.pathsep}{code}/datasets"} if code else {}
    command = [sys.executable, "-P", "-m", "ordcon_jax", "predict", *map(str, arguments)]
    subprocess.run(command, env=os.environ | paths, check=True, capture_output=True)


def sface_for_opencv(out: Path) -> Path:
    """OpenCV 5 stops at the stale weights that the file lists as inputs."""
    model = onnx.load(Path(os.environ["ORDCON_MODELS"], SFACE_FILE))
    (image,) = (one for one in model.graph.input if one.name == "data")
    del model.graph.input[:]
    model.graph.input.append(image)
    onnx.save(model, out)
    return out


def with_opencv(photos: list[Path], sface: Path) -> None:
    folder = Path(os.environ["ORDCON_MODELS"])
    detector = cv2.FaceDetectorYN.create(str(folder / CHECKPOINT.file), "", (320, 320), 0.6)
    recogniser = cv2.FaceRecognizerSF.create(str(sface), "")
    for photo in photos:
        image = cv2.imread(str(photo))
        detector.setInputSize(image.shape[1::-1])
        if (faces := detector.detect(image)[1]) is not None:
            recogniser.feature(recogniser.alignCrop(image, faces[0]))


def report(rivals: dict, count: int) -> None:
    for name, seconds in race(rivals, rounds=3, pause=0.5).items():
        print(f"{name}: {count / seconds:.1f} photos/s")


def main(folder: str, age: str, identity: str, released: str = "", its_run: str = "") -> None:
    photos = sorted(Path(folder).iterdir())[::EVERY]
    cold = race({"": lambda: predict(age, photos[0])}, rounds=9)[""]
    print(f"ordcon predict on one photo: {cold:.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        sface = sface_for_opencv(Path(scratch, "sface.onnx"))
        features = {
            "Identity features, ours": lambda: ordcon_jax.load(identity).embed(photos),
            f"Identity features, OpenCV {cv2.__version__}": lambda: with_opencv(photos, sface),
        }
        report(features, len(photos))
    ages = {"Ages, ours": lambda: predict(age, *photos)}
    if released:
        ages["Ages, 0.1.0"] = lambda: predict(its_run, *photos, code=released)
    report(ages, len(photos))


if __name__ == "__main__":
    main(*sys.argv[1:])
