"""IFP's speed and memory on random data of the paper's sizes.

python benchmarks/ifp_scale.py
"""

import resource
import time

import numpy as np
from scipy.spatial.distance import cdist

from ifp import IFPClassifier
from ifp.distances import RegionDistances
from ifp.pairing import Galleries, sample_keys
from timing import race

CODES = 10 * 24 * 24
CACD_IMAGES, CACD_PEOPLE = 163_446, 2000
RNG = np.random.default_rng(0)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 10**9


def hamming() -> None:
    codes = RNG.integers(256, size=(1002, CODES), dtype=np.uint8)
    seconds = race(
        {
            "ours": lambda: RegionDistances(codes, 10, "hamming")(codes),
            "cdist": lambda: [cdist(part, part, "hamming") for part in np.split(codes, 10, axis=1)],
        },
        rounds=1,
    )
    print(
        f"| Hamming distances of 1,002 faces | {seconds['ours']:.2f} s, "
        f"{seconds['cdist'] / seconds['ours']:.1f} times as fast as SciPy's `cdist` |"
    )


def largest_subset() -> None:
    codes = RNG.integers(256, size=(7363, CODES), dtype=np.uint8)
    start, keys = time.perf_counter(), sample_keys(codes)
    table = Galleries(codes, np.arange(len(codes)) % 89, keys, 10, "hamming").pair(codes, keys)
    print(
        f"| Pairing {table.shape[0]:,} images with {table.shape[1]} people | "
        f"{time.perf_counter() - start:.0f} s, in {peak_gigabytes():.2f} GB |"
    )


def all_of_cacd() -> None:
    """Trained on 500 images of 20 people; everybody else is enrolled."""
    people = np.arange(CACD_IMAGES) % CACD_PEOPLE
    embeddings = RNG.standard_normal((CACD_IMAGES, 128), np.float32)
    embeddings += 0.6 * RNG.standard_normal((CACD_PEOPLE, 128), np.float32)[people]
    trains = (people < 20) & (np.arange(CACD_IMAGES) < 25 * CACD_PEOPLE)
    model = IFPClassifier().fit(embeddings[trains], people[trains])
    model.enrol(embeddings[~trains], people[~trains])
    for share in (40, 20, 10):
        probes, start = slice(CACD_IMAGES // share), time.perf_counter()
        correct = model.predict(embeddings[probes]) == people[probes]
        seconds, pairs = time.perf_counter() - start, len(correct) * CACD_PEOPLE / 10**6
        print(
            f"| Ranking 1/{share} of a CACD: {pairs:.1f} million pairs | {seconds:.0f} s, "
            f"in {peak_gigabytes():.2f} GB; rank-1 {correct.mean():.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    print("| On synthetic data | Takes |\n|---|---|")
    hamming()
    largest_subset()
    all_of_cacd()
