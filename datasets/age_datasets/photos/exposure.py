"""Bringing a very dark or washed-out face into the range of ordinary photos."""

import numpy as np

from age_datasets.errors import InputError

# Over 99% of FG-NET's and UTKFace's faces lie on both sides of the middle level, and stay as they
# are. The others are given those sets' usual shadows or highlights.
_MIDDLE, _USUAL_SHADOWS, _USUAL_HIGHLIGHTS = 128, 25, 210
_FEWEST_LEVELS = 12
_SAMPLED_SIDE = 64
_MARGIN = 16  # levels by which a rough copy may be off
_BURNT_OUT, _MOST_BURNT_OUT = 250, 0.25


def correction(face: np.ndarray, *, refuse: bool = False) -> list[int] | None:
    """A table of levels for the photo that this `[H, W, 3]` face is from, if it needs one.

    With `refuse`, a face that no table can save raises `InputError`.
    """
    darkest, shadows, dullest, highlights = _tones(face)
    if refuse and np.mean(darkest >= _BURNT_OUT) > _MOST_BURNT_OUT:
        raise InputError("the face is overexposed")
    is_flat = highlights - dullest < _FEWEST_LEVELS / 2
    if is_flat or highlights - shadows < _FEWEST_LEVELS:
        if refuse:
            raise InputError("the face is too dark or too faint")
        return None
    levels: np.ndarray = np.arange(256, dtype=float)
    if highlights < _MIDDLE:
        levels = levels * _USUAL_HIGHLIGHTS / highlights
    elif shadows > _MIDDLE:
        levels = np.interp(levels, [shadows, highlights], [_USUAL_SHADOWS, _USUAL_HIGHLIGHTS])
    else:
        return None
    return np.clip(levels.round(), 0, 255).astype(int).tolist()


def is_ordinary(face: np.ndarray) -> bool:
    """Whether even a rough copy shows that `correction` would neither change nor refuse it."""
    darkest, shadows, dullest, highlights = _tones(face)
    is_burnt = np.mean(darkest >= _BURNT_OUT - _MARGIN) > _MOST_BURNT_OUT / 2
    has_range = (
        shadows + _MARGIN < _MIDDLE < highlights - _MARGIN and dullest < highlights - _MARGIN
    )
    return bool(has_range and not is_burnt)


def _tones(face: np.ndarray) -> tuple[np.ndarray, float, float, float]:
    """Each pixel's darkest channel and their low end, then both ends of the brightest channels."""
    step = max(1, len(face) // _SAMPLED_SIDE)
    channels = np.ascontiguousarray(face[::step, ::step].T)
    darkest = channels.min(0)
    dullest, highlights = _extremes(channels.max(0))
    return darkest, _extremes(darkest)[0], dullest, highlights


def _extremes(levels: np.ndarray) -> np.ndarray:
    """The first and the last percentile, in a fifth of `np.quantile`'s time."""
    places = np.array([0.01, 0.99]) * (levels.size - 1)
    return np.interp(places, np.arange(levels.size), np.sort(levels, None, "stable"))
