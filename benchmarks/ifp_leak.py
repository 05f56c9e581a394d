"""What IFP's figures become when the probe is left in its own gallery. These are not results.

python benchmarks/ifp_leak.py FGNET.zip
"""

import sys

import age_datasets
from age_datasets.protocols import Protocol
from ifp.evaluation import owners_of, score_table
from ifp.pairing import Galleries
from ifp.settings import Settings


def main(source: str) -> None:
    faces = age_datasets.load(source)
    owners, keys = owners_of(faces), faces.digests.tolist()
    print("| Features | Probe | Rank-1 | Balanced pair accuracy |\n|---|---|---|---|")
    for name in ("raw", "lbp-face", "lbp-regions"):
        settings = Settings(name, statistics="paper", training="paper")
        features = settings.extract(faces)
        galleries = Galleries(features, owners, keys, *settings.geometry(features))
        # Under keys that no gallery knows, nothing is taken out.
        for probe, probe_keys in (("removed", keys), ("left in", ["0"] * len(keys))):
            scores, _ = score_table(
                galleries.pair(features, probe_keys), owners, settings, Protocol(faces)
            )
            print(
                f"| {name} | {probe} | {scores['rank1']:.1%} | {scores['pair_accuracy']:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1])
