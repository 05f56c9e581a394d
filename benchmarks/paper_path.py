"""What generated views and reversal are each worth on a frozen SFace, over the first FOLDS of five.

Each fold has its own generator. Run it again to resume.

python benchmarks/paper_path.py FGNET.zip UTKFace.tar.gz OUT FOLDS
"""

import sys
from collections import defaultdict
from pathlib import Path

from age_datasets.protocols.split import groups
from age_datasets.results import Json
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train
from ordcon_jax.evaluation.generator import synthesize
from ordcon_jax.evaluation.results import read_result
from ordcon_jax.evaluation.scorer import pool
from ordcon_jax.experiments.comparison import compare
from ordcon_jax.formatting import number, percent, with_interval
from ordcon_jax.training.engine.run import Run
from ordcon_jax.training.presets import make_config
from printing import print_table

NO_VIEWS, NO_REVERSAL = {"views": "none", "views_from": None}, {"reversal_start": None}
ARMS = {
    "whole path": {},
    "no views": NO_VIEWS,
    "no reversal": NO_REVERSAL,
    "neither": NO_VIEWS | NO_REVERSAL,
    "real views": NO_VIEWS | {"views": "real"},
}


def main(source: str, extra: str, out: Path, folds: int) -> None:
    data, scores = Data.open(source), defaultdict(list)
    generators = []
    for fold in range(folds):
        generator = out / f"generator-{fold}"
        made = synthesize(data, generator, "dlib", fold=fold, extra_data=[extra])
        shifts, ranks = (made.age_shift, made.real_age_shift), (made.rank1, made.real_rank1)
        generators.append([fold, *map(number, shifts), *map(percent, ranks)])
        whole = {"task": "identity", "fold": fold, "views": "generator", "views_from": generator}
        for name, changes in ARMS.items():
            run = Run(out / f"{name.replace(' ', '-')}-{fold}")
            result = train(data, make_config(**whole | changes), run.folder)
            scores[name].append(read_result(run)[1])

    def row(arm: Json) -> list[str]:
        cells = [arm["name"].capitalize()]
        for measure in (arm["rank1"], arm["rank1_gap10"]):
            cells += [percent(measure["mean"]), with_interval(measure["less_first"], percent)]
        return [*cells, number(arm["age_probe_mae"])]

    pooled = {name: [pool(own)] for name, own in scores.items()}
    arms = compare(pooled, groups(data.faces), result).to_json()["arms"]
    titles = "Rank-1", "Less the first row's", "10+ years apart", "Less the first row's"
    print_table(["Run", *titles, "Age probe MAE"], map(row, arms))
    print()
    titles = "Years seen per year asked", "For real faces", "Rank-1", "For real faces"
    print_table(["Fold", *titles], generators)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
