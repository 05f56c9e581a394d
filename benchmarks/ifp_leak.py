"""What IFP's figures become when the probe is left in its own gallery. These are not results.

python benchmarks/ifp_leak.py FGNET.zip
"""

import sys

import age_datasets
from age_datasets.protocols import Protocol
from ifp.evaluation import owners_of, score_table
from ifp.pairing import Galleries
from ifp.settings import Settings
from printing import print_table

PAPERS = {"raw": "87.92%", "lbp-face": "95.21%", "lbp-regions": "97.01%"}


def main(source: str) -> None:
    faces = age_datasets.load(source)
    owners, keys = owners_of(faces), faces.digests.tolist()

    def row(name: str, papers: str) -> list[str]:
        settings = Settings(name, statistics="paper", training="paper")
        features, cells = settings.extract(faces), [f"`{name}`", papers]
        galleries = Galleries(features, owners, keys, *settings.geometry(features))
        # Under keys that no gallery knows, nothing is taken out.
        for probe_keys in (keys, ["0"] * len(keys)):
            scores, _ = score_table(
                galleries.pair(features, probe_keys), owners, settings, Protocol(faces)
            )
            cells.append(f"{scores['rank1']:.1%} / {scores['pair_accuracy']:.1%}")
        return cells

    titles = "Ours, probe removed: rank-1 / pair accuracy", "Probe left in: the same"
    print_table(["Features", "The paper's figure", *titles], map(row, PAPERS, PAPERS.values()))


if __name__ == "__main__":
    main(sys.argv[1])
