"""Keeping a gallery of known people, and searching it. The faces are drawn ones.

python examples/gallery.py tests/stored/exports/identity.onnx known.gallery
"""

import sys

import ordcon_jax
from age_datasets.drawing import draw_face

model, file = ordcon_jax.load(sys.argv[1]), sys.argv[2]
known = {f"face {n}": [draw_face(n, age).photo for age in (25, 35)] for n in (70, 71, 72)}
model.enrol(known).save(file)
probe = draw_face(71, 32, shot=1).photo

gallery = model.enrol(file)  # opens it
(answer,) = model.identify(probe, gallery)
print("Closest:", answer.matches[0].person)

gallery.remove("face 71").save(file)  # no trace of them is left in it
(answer,) = model.identify(probe, file)
print("Left:", ", ".join(sorted(match.person for match in answer.matches)))
