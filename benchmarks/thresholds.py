"""How often strangers are accepted: in a search, and after little training.

python benchmarks/thresholds.py FGNET.zip UTKFace.tar.gz
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import age_datasets
import ordcon_jax
from age_datasets import Faces
from age_datasets.photos.descriptors import stored_descriptors
from age_datasets.protocols import Protocol
from ifp import FaceMatcher
from ifp.settings import Settings
from ordcon_jax.evaluation.data import Data
from ordcon_jax.evaluation.fold import train
from ordcon_jax.training.presets import make_config
from printing import print_table

ENROLLED, OTHER_STRANGERS, FEW_PEOPLE, DRAWS = 200, 200, 15, 12
COLUMNS = ("images", "ages", "people", "files", "genders", "ethnicities", "digests")


def joined(*parts: tuple[Faces, np.ndarray]) -> Faces:
    columns = {
        name: np.concatenate([getattr(faces, name)[rows] for faces, rows in parts])
        for name in COLUMNS
    }
    return Faces(**columns, dataset="folders", framing=parts[0][0].framing)


def searches(fgnet: Data, others: Faces, scratch: Path) -> None:
    """Half of a fold's test people are enrolled with half of their photos, among single faces."""
    faces, rng = fgnet.faces, np.random.default_rng(1)
    answers: dict[str, list[list[bool]]] = {
        name: [[], [], []] for name in ("The default", "IFP on dlib's descriptor")
    }
    for fold, split in enumerate(Protocol(faces)):
        train(fgnet, make_config(task="identity", fold=fold), scratch / str(fold))
        learned = joined((faces, np.union1d(split.train, split.validation)))
        models = ordcon_jax.load(scratch / str(fold)), FaceMatcher.fit(learned, Settings("dlib"))
        people = rng.permutation(np.unique(faces.people[split.test]))[::2]
        is_known = np.isin(faces.people[split.test], people)
        enrolled, known = np.array_split(rng.permutation(split.test[is_known]), 2)
        singles = rng.permutation(np.unique(others.digests, return_index=True)[1])
        for model, (found, *named) in zip(models, answers.values(), strict=True):
            ours, theirs = (one.framed(model.framing) for one in (faces, others))
            gallery = joined((ours, enrolled), (theirs, singles[: ENROLLED - len(people)]))
            strangers = (
                ours.images[split.test[~is_known]],
                theirs.images[singles[-OTHER_STRANGERS:]],
            )
            probes = (ours.images[known], *strangers)
            names = [one.person for one in model.identify(np.vstack(probes), gallery, aligned=True)]
            own, *rest = np.split(np.array(names), np.cumsum([len(part) for part in probes])[:-1])
            found += (own == faces.people[known]).tolist()
            for flags, part in zip(named, rest, strict=True):
                flags += [name is not None for name in part]
    titles = "Known people found", "FG-NET strangers named", "UTKFace strangers named"
    print_table(
        ["Model", *titles],
        (
            [name, *(f"{np.mean(flags):.1%} of {len(flags):,}" for flags in columns)]
            for name, columns in answers.items()
        ),
    )


def few_people(faces: Faces, scratch: Path) -> None:
    """Trains on a few people's dlib descriptors, and verifies all pairs of the others."""
    descriptors, rates = stored_descriptors(faces), []
    for draw in range(DRAWS):
        people = np.random.default_rng(draw).permutation(np.unique(faces.people))[:FEW_PEOPLE]
        own, source = np.isin(faces.people, people), scratch / f"few-{draw}.npz"
        np.savez(
            source, embeddings=descriptors[own], ages=faces.ages[own], people=faces.people[own]
        )
        config = make_config(task="identity", protocol="all")
        train(Data.open(source), config, source.with_suffix(""))
        model = ordcon_jax.load(source.with_suffix(""))
        features = model.embed(descriptors[~own])
        first, second = np.triu_indices(len(features), 1)
        accepted = (features @ features.T)[first, second] > model.threshold.score
        same = faces.people[~own][first] == faces.people[~own][second]
        rates.append((accepted[~same].mean(), accepted[same].mean()))
    false, true = np.array(rates).T
    accepted = {"False": false, "True": true}
    print_table(
        ["Pairs", f"Accepted, over {DRAWS} draws", "Least", "Most"],
        (
            [name, *(f"{x:.2%}" for x in (r.mean(), r.min(), r.max()))]
            for name, r in accepted.items()
        ),
    )
    print()


if __name__ == "__main__":
    data = Data.open(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        few_people(data.faces, Path(folder))
        searches(data, age_datasets.load(sys.argv[2]), Path(folder))
