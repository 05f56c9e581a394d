"""ONNX exports from photo to answer, beside OpenCV.

python benchmarks/serving.py PHOTOS/ AGE_RUN IDENTITY_RUN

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
from printing import print_table
from timing import race

SFACE_FILE = "face_recognition_sface_2021dec_int8bq.onnx"
EVERY = 2  # of the photos


def predict(*arguments: object) -> None:
    """The whole command, in a new process."""
    command = [sys.executable, "-m", "ordcon_jax", "predict", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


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


def main(folder: str, age_run: str, identity_run: str, scratch: Path) -> None:
    photos = sorted(Path(folder).iterdir())[::EVERY]
    age, identity = scratch / "age.onnx", scratch / "identity.onnx"
    ordcon_jax.load(age_run).export(age, "onnx")
    ordcon_jax.load(identity_run).export(identity, "onnx")
    sface = sface_for_opencv(scratch / "sface.onnx")
    cold = race({"": lambda: predict(age, photos[0])}, rounds=9)[""]
    opencv = f"The same by OpenCV {cv2.__version__}'s `FaceDetectorYN` and `FaceRecognizerSF`"
    rivals = {
        "`ordcon predict` on them all": lambda: predict(age, *photos),
        "Photos to identity features": lambda: ordcon_jax.load(identity).embed(photos),
        opencv: lambda: with_opencv(photos, sface),
    }
    times = race(rivals, rounds=3, pause=0.5)
    rows = [["`ordcon predict` on one photo, in a new process", f"{cold:.2f} s"]]
    rows += [[name, f"{len(photos) / seconds:.1f} photos/s"] for name, seconds in times.items()]
    print_table(["What", "Takes"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*sys.argv[1:4], Path(temporary))
