"""The README's picture: the demo's model on two drawn people whom it has not seen.

make demo && python docs/picture.py runs/synthetic docs/drawn-faces.png
"""

import sys

from matplotlib.figure import Figure

import ordcon_jax
from age_datasets.drawing import draw_face

PEOPLE, AGES = (101, 104), (3, 9, 16, 25, 36, 48, 61)


def main(run: str, out: str) -> None:
    model, figure = ordcon_jax.load(run), Figure(figsize=(8.4, 3.2), layout="constrained")
    for person, row in zip(PEOPLE, figure.subplots(len(PEOPLE), len(AGES)), strict=True):
        for age, axes in zip(AGES, row, strict=True):
            photo = draw_face(person, age).photo
            (face,) = model.predict_age(photo, every_face=False)
            axes.imshow(photo)
            axes.set(xticks=[], yticks=[], frame_on=False)
            answer = f"{face.age:.0f} ({face.low:.0f} to {face.high:.0f})"
            axes.set_xlabel(f"drawn at {age}\n{answer}", fontsize=9)
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
