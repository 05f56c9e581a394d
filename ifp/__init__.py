"""Individualized Face Pairing: a face against all of one person's photos at once.

>>> from sklearn.pipeline import make_pipeline
>>> model = make_pipeline(RegionLBP(), IFPClassifier(regions=10, metric="hamming"))
"""

from ifp.classifier import IFPClassifier
from ifp.features import DlibDescriptor, FaceLBP, RawPixels, RegionLBP
from ifp.matcher import FaceMatcher
from ifp.regions import REGIONS, Region

__all__ = [
    "REGIONS",
    "DlibDescriptor",
    "FaceLBP",
    "FaceMatcher",
    "IFPClassifier",
    "RawPixels",
    "Region",
    "RegionLBP",
]
