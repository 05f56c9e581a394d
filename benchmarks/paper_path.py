"""What generated views and reversal are each worth on a frozen SFace, over the five folds.

Each fold has its own generator. Run it again to resume.

python benchmarks/paper_path.py FGNET.zip UTKFace.tar.gz OUT
"""

import sys
from collections import defaultdict
from pathlib import Path

from age_datasets.protocols.split import groups
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train
from ordcon_jax.evaluation.generator import synthesize
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.evaluation.scorer import pool
from ordcon_jax.experiments.comparison import compare
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.presets import make_config

FOLDS = 5
NO_VIEWS, NO_REVERSAL = {"views": "none", "views_from": None}, {"reversal_start": None}
ARMS = {
    "whole path": {},
    "no views": NO_VIEWS,
    "no reversal": NO_REVERSAL,
    "neither": NO_VIEWS | NO_REVERSAL,
    "real views": NO_VIEWS | {"views": "real"},
}


def main(source: str, extra: str, out: Path) -> None:
    data, scores = Data.open(source), defaultdict(list)
    print("| Fold | Years seen per year | Real faces | Rank-1 | Real faces |")
    for fold in range(FOLDS):
        generator = out / f"generator-{fold}"
        made = synthesize(data, generator, "dlib", fold=fold, extra_data=[extra])
        print(
            f"| {fold} | {made.age_shift:.2f} | {made.real_age_shift:.2f} | {made.rank1:.1%} | "
            f"{made.real_rank1:.1%} |",
            flush=True,
        )
        whole = {"task": "identity", "fold": fold, "views": "generator", "views_from": generator}
        for name, changes in ARMS.items():
            run = Run(out / f"{name.replace(' ', '-')}-{fold}")
            result = train(data, make_config(**whole | changes), run.folder)
            scores[name].append(read_result(run)[1])

    print("\n| Arm | Rank-1 | Less the first | 10+ years apart | Less the first | Age probe MAE |")
    for arm in compare(
        {name: [pool(own)] for name, own in scores.items()}, groups(data.faces), result
    ).arms:
        cells = []
        for measure in arm.measures.values():
            gain = measure.less_first
            paired = gain and f"{gain.mean:+.1%} ({gain.low:+.1%} to {gain.high:+.1%})"
            cells += [f"{measure.interval.mean:.1%}", paired or ""]
        print(f"| {arm.name} |", " | ".join(cells), f"| {arm.means['age_probe_mae']:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
