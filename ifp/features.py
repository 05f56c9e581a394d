"""Feature extractors: `[N, size, size, 3]` aligned crops to `[N, regions * length]`."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from PIL import Image
from skimage.feature import local_binary_pattern
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from age_datasets import Framing, InputError
from age_datasets.photos.descriptors import describe
from age_datasets.threads import in_threads
from ifp.regions import REGIONS, Region

_LBP_POINTS = 8
_CROPS_AT_A_TIME = 32


class _Extractor(TransformerMixin, BaseEstimator, abc.ABC):
    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        crops = np.asarray(X)
        square = crops.ndim == 4 and crops.shape[2:] == (crops.shape[1], 3)
        if crops.dtype != np.uint8 or not square or not crops.size:
            raise InputError(
                f"crops must be uint8 [N, size, size, 3], not {crops.dtype} {crops.shape}"
            )
        return self._extract(crops)

    @abc.abstractmethod
    def _extract(self, crops: np.ndarray) -> np.ndarray: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class RawPixels(_Extractor):
    """Each region's grey levels, resampled to `patch` pixels square."""

    def __init__(self, regions: Sequence[Region] = REGIONS, patch: int = 24) -> None:
        self.regions, self.patch = regions, patch

    def _extract(self, crops: np.ndarray) -> np.ndarray:
        return np.stack([np.ravel(_patches(crop, self.regions, self.patch)) for crop in crops])


class RegionLBP(_Extractor):
    """The local binary pattern at each of a region's `patch` x `patch` places."""

    def __init__(
        self, regions: Sequence[Region] = REGIONS, patch: int = 24, radius: int = 3
    ) -> None:
        self.regions, self.patch, self.radius = regions, patch, radius

    def _extract(self, crops: np.ndarray) -> np.ndarray:
        def codes(crop: np.ndarray) -> list[np.ndarray]:
            patches = _patches(crop, self.regions, self.patch + 2 * self.radius)
            return [_codes(patch, self.radius) for patch in patches]

        return _on_all_cores(codes, crops)


class FaceLBP(_Extractor):
    """The local binary patterns of the whole face, row by row: equal parts of it are bands."""

    def __init__(self, side: int = 80, radius: int = 3) -> None:
        self.side, self.radius = side, radius

    def _extract(self, crops: np.ndarray) -> np.ndarray:
        whole, side = [Region("face", 0, 0, 1, 1)], self.side + 2 * self.radius
        return _on_all_cores(
            lambda crop: _codes(_patches(crop, whole, side)[0], self.radius), crops
        )


class DlibDescriptor(_Extractor):
    """dlib's 128-wide face descriptor. It has no regions, so pair it with `regions=1`."""

    def _extract(self, crops: np.ndarray) -> np.ndarray:
        return describe(crops, Framing(size=crops.shape[1]))


def _on_all_cores(features: Callable[[np.ndarray], Any], crops: np.ndarray) -> np.ndarray:
    parts = np.array_split(crops, -(-len(crops) // _CROPS_AT_A_TIME))
    done = in_threads(lambda part: [np.ravel(features(crop)) for crop in part], parts)
    return np.concatenate(list(done))


def _patches(crop: np.ndarray, regions: Sequence[Region], side: int) -> list[np.ndarray]:
    grey = Image.fromarray(crop).convert("L")
    boxes = (region.box(len(crop)) for region in regions)
    return [np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR, box)) for box in boxes]


def _codes(patch: np.ndarray, radius: int) -> np.ndarray:
    """Without the border, whose neighbours lie outside the patch."""
    codes = local_binary_pattern(patch, _LBP_POINTS, radius)
    return codes[radius:-radius, radius:-radius].astype(np.uint8)
