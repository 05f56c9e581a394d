"""Face data sets with ages and people: aligned alike, split by protocol, scored by shared metrics.

>>> import age_datasets
>>> faces = age_datasets.load("FGNET.zip")  # doctest: +SKIP
>>> faces.images.shape  # doctest: +SKIP
(1002, 128, 128, 3)
"""

from age_datasets.errors import InputError
from age_datasets.faces import Faces, Skipped
from age_datasets.options import SYNTHETIC, DataOptions, Framing
from age_datasets.store import load

__all__ = ["SYNTHETIC", "DataOptions", "Faces", "Framing", "InputError", "Skipped", "load"]
