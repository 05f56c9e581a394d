"""Strangers are accepted about as rarely as stated. The embeddings are synthetic."""

import numpy as np
import pytest

import age_datasets
import ordcon_jax
from ifp import FaceMatcher
from ifp.settings import Settings
from support import SMOKE, UNTRAINED, labelled, population

pytestmark = pytest.mark.usefixtures("one_device")

IDENTITY = ("--task", "identity", *SMOKE)


def train(folder, people, seed, *options):
    points, owners = population(people, 8, seed)
    folder.mkdir(exist_ok=True)
    np.savez(folder / "own.npz", embeddings=points, people=owners, ages=np.arange(len(owners)) % 48)
    return ("train", "--data", folder / "own.npz", *IDENTITY, "--out", folder / "run", *options)


@pytest.mark.parametrize("people", [200, 25, 3])
def test_the_rate_holds_per_search(people, cli, tmp_path):
    cli.json(*train(tmp_path, 80, 0, "--feature-width", 24, "--protocol", "all"))
    model = ordcon_jax.load(tmp_path / "run")
    points, owners = population(people, 4, 1)
    enrolled = np.arange(len(owners)) % 4 > 0
    gallery = labelled(owners[enrolled], embeddings=points[enrolled])
    strangers = model.identify(population(400, 1, 2)[0], gallery)
    assert np.mean([answer.person is not None for answer in strangers]) <= 0.04
    found = [answer.person for answer in model.identify(points[~enrolled], gallery)]
    assert np.mean(found == np.arange(people).astype(str)) > 0.6


def test_the_rate_holds_per_search_for_ifp(drawn):
    faces = age_datasets.load("synthetic")
    matcher = FaceMatcher.fit(age_datasets.load(drawn), Settings())
    people, shot = faces.people.astype(int), np.arange(len(faces)) % 12
    enrolled = (people > 25) & (shot != 7)
    gallery = labelled(faces.people[enrolled], images=faces.images[enrolled])
    strangers = matcher.identify(
        faces.images[(people > 15) & (people <= 25)], gallery, aligned=True
    )
    assert np.mean([answer.person is not None for answer in strangers]) <= 0.05
    known = (people > 25) & (shot == 7)
    found = [
        answer.person for answer in matcher.identify(faces.images[known], gallery, aligned=True)
    ]
    assert np.mean(found == faces.people[known]) > 0.08  # LBP is a weak feature


def test_few_people_give_a_strict_threshold(cli, tmp_path):
    rates = []
    for seed in range(6):
        cli.json(*train(tmp_path / str(seed), 15, seed))
        model = ordcon_jax.load(tmp_path / str(seed) / "run")
        features = model.embed(population(300, 1, 99)[0])
        scores = (features @ features.T)[np.triu_indices(300, 1)]
        rates.append(np.mean(scores > model.threshold.score))
    assert max(rates) < 0.03
    assert 0.001 < np.mean(rates) < 0.013


def test_a_rate_that_cannot_be_measured_is_refused(cli, tmp_path):
    command = train(tmp_path, 15, 0, *UNTRAINED)
    assert "needs 100,000 pairs" in cli.error(*command, "--false-accept-rate", 0.00001)
    assert "needs 2,000 pairs" in cli.error(*command, "--false-accept-rate", 0.0005)
    assert cli.json(*command)
