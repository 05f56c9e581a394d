"""Recognising resized, re-encoded and mirrored copies of a photo, in N log N time.

A signature is the signs of 1,024 fixed projections of a photo's coarse detail. The share of bits
in which two differ measures the angle between the photos. Cropped copies are not found.
"""

import functools
import hashlib
from collections.abc import Iterator

import numpy as np
from PIL import Image

WORDS = 16
_BITS = 64 * WORDS
_SIDE, _FREQUENCIES = 64, 32

# The share of differing bits up to which two photos are one. It is smaller for a photo that is
# like many others, as those with a common frame or backdrop are.
_CROWDING, _RADII = (0.15, 0.3, 0.37, 0.45), (0.03, 0.08, 0.086, 0.2)
_USUAL_RADIUS = 0.086
_FEWEST_TO_JUDGE_CROWDING, _FEWEST_TO_WIDEN, _SAMPLE = 8, 200, 256
_WIDEST_MARK_RADIUS = 0.15
_ROUNDS, _WINDOW = 48, 4


def signature(photo: Image.Image) -> np.ndarray:
    """`[2, WORDS]`: of the photo, and of its mirror image. Zeros for a blank one."""
    grey = photo.convert("L").reduce(max(1, min(photo.size) // (4 * _SIDE)))
    pixels = np.asarray(grey.convert("F").resize((_SIDE, _SIDE), Image.Resampling.LANCZOS))
    if pixels.std() < 1:
        return np.zeros((2, WORDS), np.uint64)
    cosines, weights, projections = _basis()
    detail = weights * (cosines @ np.stack([pixels, pixels[:, ::-1]]) @ cosines.T)
    # A matmul of this size would wake BLAS's threads, which then spin on the aligner's cores.
    return np.packbits(np.vecdot(detail.reshape(2, 1, -1), projections) > 0, axis=-1).view("<u8")


@functools.cache
def _basis() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Models store what comes of these, so they must never change."""
    frequencies = np.arange(_FREQUENCIES, dtype=np.float32)
    cosines = np.cos(np.pi * np.outer(frequencies, np.arange(_SIDE) + 0.5) / _SIDE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    random = hashlib.shake_256(b"signature").digest(_FREQUENCIES**2 * _BITS // 8)
    signs = np.unpackbits(np.frombuffer(random, np.uint8)).reshape(-1, _BITS) * np.float32(2) - 1
    return cosines.astype(np.float32), np.hypot.outer(frequencies, frequencies), signs.T.copy()


def first_copies(hashes: np.ndarray, signatures: np.ndarray) -> np.ndarray:
    """For each image, the first row that holds a copy of it, which may be its own."""
    _, firsts, image = np.unique(hashes, return_index=True, return_inverse=True)
    drawn = np.flatnonzero(signatures[firsts].any((1, 2)))
    distinct = signatures[firsts[drawn]]
    links = drawn[_near_pairs(distinct.reshape(-1, WORDS), _radii(distinct).repeat(2)) // 2]
    # Each image takes the first row of those linked to it. SciPy would not fit the light install.
    while (firsts[links[:, 0]] != firsts[links[:, 1]]).any():
        np.minimum.at(firsts, links, firsts[links[:, ::-1]])
        firsts = firsts[image[firsts]]
    return firsts[image]


def too_alike(signatures: np.ndarray) -> np.ndarray:
    """The photos that are so like many others that their signatures cannot tell a copy."""
    return (_radii(signatures) < 0) & signatures.any((1, 2))


def marks(signatures: np.ndarray) -> np.ndarray:
    """Signatures folded in half, which still match but can no longer be projected back into a
    picture."""
    return signatures[..., : WORDS // 2] ^ signatures[..., WORDS // 2 :]


def are_marked(signatures: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which of the photos is a copy of one whose `[WORDS / 2]` mark is known."""
    radii = np.minimum(_radii(signatures), _WIDEST_MARK_RADIUS).repeat(2)
    own = marks(signatures).reshape(-1, WORDS // 2)
    radii = np.where(own.any(-1) & (radii > 0), 2 * radii * (1 - radii), -1)
    pairs = _near_pairs(
        np.concatenate([own, known]), np.append(radii, np.ones(len(known))), len(own)
    )
    return np.isin(np.arange(len(signatures)), pairs.min(-1) // 2)


def _radii(signatures: np.ndarray) -> np.ndarray:
    codes, count = signatures[:, 0], len(signatures)
    if count < _FEWEST_TO_JUDGE_CROWDING:
        return np.full(count, _USUAL_RADIUS)
    sample = codes[np.random.default_rng(0).permutation(count)[:_SAMPLE]]
    is_large = count >= _FEWEST_TO_WIDEN
    crowding = [
        np.quantile(_distances(block[:, None], sample), 0.05 if is_large else 0.9, axis=1)
        for block in np.array_split(codes, -(-count // _SAMPLE))
    ]
    radii = np.interp(np.concatenate(crowding), _CROWDING, _RADII, left=-1)
    return radii if is_large else np.minimum(radii, _USUAL_RADIUS)


def _near_pairs(codes: np.ndarray, radii: np.ndarray, divide: int | None = None) -> np.ndarray:
    """`[P, 2]` rows within both of their radii; with `divide`, only those on either side of it."""
    found = [np.zeros((0, 2), int)]
    for order in _orders(codes):
        ranked, limits = codes[order], radii[order]
        for step in range(1, _WINDOW + 1):
            distances = _distances(ranked[:-step], ranked[step:])
            near = np.flatnonzero(distances <= np.minimum(limits[:-step], limits[step:]))
            pairs = np.column_stack([order[near], order[near + step]])
            found.append(pairs if divide is None else pairs[(pairs < divide).sum(-1) == 1])
    return np.concatenate(found)


def _orders(codes: np.ndarray) -> Iterator[np.ndarray]:
    """Sorted by a few of their bits at a time, near codes now and then lie side by side."""
    rng, octets = np.random.default_rng(0), np.ascontiguousarray(codes).view(np.uint8)
    for _ in range(_ROUNDS):
        chosen = octets[:, rng.choice(octets.shape[1], 8, replace=False)]
        yield np.argsort(np.ascontiguousarray(chosen).view(">u8")[:, 0], kind="stable")


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.bitwise_count(first ^ second).sum(-1, np.uint16) / (64 * first.shape[-1])
