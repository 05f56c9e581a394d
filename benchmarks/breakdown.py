"""A finished run's figures with their intervals, as JSON: what its report shows.

python benchmarks/breakdown.py RUN
"""

import json
import sys

import numpy as np

from age_datasets.results import as_json
from ordcon_jax.experiments.breakdown import by_attribute, by_band, headlines, parts
from ordcon_jax.experiments.finished import Finished, settings_of
from ordcon_jax.training.engine.run import Run

BANDS = {"0-9": 0, "10-19": 10, "20-29": 20, "30+": 30}


def main(folder: str) -> None:
    run = Finished.read(Run(folder))
    figures = {**run.result, "headlines": headlines(run), "settings": settings_of(run.run)}
    if run.result.task == "ordered":
        whole = parts(run, {"All": np.ones(len(run.scores["rows"]), bool)})
        figures |= {"bands": whole | by_band(run, BANDS), **by_attribute(run)}
    print(json.dumps(as_json(figures)))


if __name__ == "__main__":
    main(sys.argv[1])
