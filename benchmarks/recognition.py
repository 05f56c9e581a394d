"""A cross-validation of identity on a frozen trunk, by two more measures.

Each fold's probes meet all other photos of the set, and its adults meet each other.

python benchmarks/recognition.py RUN SOURCE
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import age_datasets
import ordcon_jax
from age_datasets.metrics.recognition import error_rates, unit_rows
from ordcon_jax.evaluation.identity_scores import compared_features
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.training.engine.run import Run
from printing import print_table

ADULT = 20


def main(run: str, source: str) -> None:
    faces, columns = age_datasets.load(source), defaultdict(list)
    everybody = np.arange(len(faces))
    for fold in sorted(Path(run).glob("fold-*")):
        probes = read_result(Run(fold))[1]["rows"]
        training = np.setdiff1d(everybody, probes)
        adults = probes[faces.ages[probes] > ADULT]
        first, second = adults[np.array(np.triu_indices(len(adults), 1))]
        same = faces.people[first] == faces.people[second]
        compared = compared_features(ordcon_jax.load(fold), faces, everybody, training)
        for name, features in compared.items():
            scores = unit_rows(features) @ unit_rows(features).T
            scores[faces.digests[:, None] == faces.digests] = -2
            hits = faces.people[scores[probes].argmax(-1)] == faces.people[probes]
            columns[name].append((hits, scores[first, second][same], scores[first, second][~same]))
    rows = []
    for name, folds in columns.items():
        hits, genuine, impostor = map(np.concatenate, zip(*folds, strict=True))
        rates = error_rates(genuine, impostor)
        figures = f"{hits.mean():.1%}", f"{rates.eer:.2%}", f"{rates.tar_at_far['0.001']:.1%}"
        rows.append([name.replace("model", "trained").capitalize(), *figures])
    accepted = f"Of their {len(genuine):,} true pairs, accepted at 0.1% of false ones"
    print_table(["SFace", "Rank-1 against all others", "Adults: EER", accepted], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
