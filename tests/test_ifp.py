import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import age_datasets
import ifp.ensemble
from age_datasets import InputError
from age_datasets.protocols import Protocol
from ifp import FaceLBP, IFPClassifier, RawPixels, Region, RegionLBP, evaluation, selection
from ifp.distances import RegionDistances
from ifp.ensemble import Ensemble, non_matches
from ifp.evaluation import evaluate, fit_on, owners_of, pair_table
from ifp.kernel import kernel_sums
from ifp.pairing import Galleries, PairTable, pair_features, sample_keys
from ifp.settings import Settings
from support import labelled, population, save_face


def people_and_codes(sizes, length=30, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    owners = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    own, random = (
        rng.integers(0, 4, (len(sizes), length))[owners],
        rng.integers(0, 4, (len(owners), length)),
    )
    return np.uint8(np.where(rng.random(own.shape) < noise, random, own) * 85), owners


@pytest.mark.parametrize("metric", ["hamming", "cosine", "euclidean", "spearman"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_distances_equal_scipys(metric, dtype):
    features = np.random.default_rng(0).choice([0, 1, 2, 128, 255], (9, 3 * 70)).astype(dtype)
    actual = RegionDistances(features[4:], 3, metric)(features[:4])
    for region, part in enumerate(np.split(features, 3, axis=1)):
        if metric == "spearman":
            expected = 1 - stats.spearmanr(part, axis=1).statistic[:4, 4:]
        else:
            expected = cdist(part[:4], part[4:], metric)
        np.testing.assert_allclose(actual[region], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("metric", ["hamming", "euclidean"])
def test_pairing_equals_algorithm_1_as_a_loop(metric):
    features, owners = people_and_codes([1, 2, 3, 5, 4, 6])
    features = np.vstack([features, features[owners == 5][:1], features[owners == 3][:1]])
    owners = np.append(owners, [5, 4])  # a copy under its own name, and one under another
    keys = sample_keys(features)
    galleries = Galleries(features, owners, keys, 3, metric)
    table = pair_features(galleries.pair(features, keys), "paper")
    for probe, vector in enumerate(features):
        removed = galleries.order[galleries.left_out(keys[probe])]
        copies = np.flatnonzero((features == vector).all(-1))
        assert set(copies) <= set(removed)
        lost = np.minimum(np.bincount(owners), np.bincount(owners[copies]).max())
        assert np.bincount(owners[removed]).tolist() == lost.tolist()
        for individual in range(6):
            gallery = features[np.setdiff1d(np.flatnonzero(owners == individual), removed)]
            for region, start in enumerate(range(0, 30, 10)):
                p = cdist(vector[None, start : start + 10], gallery[:, start : start + 10], metric)[
                    0
                ]
                expected = np.nan
                if len(p):
                    s = p.std(ddof=1) if len(p) > 1 else 0
                    expected = s / p.mean() if s >= 1 else s * p.mean()
                assert table[probe, individual, region] == pytest.approx(
                    expected, abs=2e-3, nan_ok=True
                )
    assert not len(galleries.left_out(sample_keys(features + 1)[0]))


def test_the_ensemble_is_one_svm_per_balanced_set_and_votes():
    features, owners = people_and_codes([4, 3, 5, 4, 4], noise=0.8)
    keys = sample_keys(features)
    table = Galleries(features, owners, keys, 3, "hamming").pair(features, keys)
    assert non_matches(table, owners, 4).tolist() == [0 if owner == 4 else 4 for owner in owners]
    ensemble = Ensemble.fit(table, owners, "min-mean", 0.2)
    pairs, probes = (pair_features(table, "min-mean") - ensemble.centre) / ensemble.scale, range(20)
    each = []
    for individual in range(5):
        partners = np.where(owners == individual, (individual + 1) % 5, individual)
        balanced = np.vstack([pairs[probes, owners], pairs[probes, partners]])
        svm = SVC(gamma=0.2).fit(balanced, [1] * 20 + [0] * 20)
        each.append(svm.decision_function(pairs.reshape(100, -1)).reshape(20, 5))
    margins, matches = ensemble.vote(table)
    np.testing.assert_allclose(
        [margins, ensemble.margins(table)], [np.mean(each, 0)] * 2, atol=3e-3
    )
    assert (matches == (np.sum(np.array(each) > 0, 0) > 2)).all()


@pytest.mark.parametrize("statistics", ["paper", "auto"])
@pytest.mark.parametrize("sizes", [[2], [3], [1, 2, 3, 4]], ids=str)
def test_pure_noise_gives_chance(sizes, statistics):
    features, owners = people_and_codes(sizes * (40 // len(sizes)), length=200, noise=1)
    faces = labelled(owners, embeddings=features)
    result = evaluate(faces, Settings("embeddings", statistics=statistics), Protocol(faces))
    assert result["without_match"] == 10 * sizes.count(1)
    assert result["rank1"] < result["chance_rank1"] + 0.06
    assert result["pair_accuracy"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_pure_noise_gives_chance_with_one_image_each():
    features, owners = people_and_codes([1] * 40, length=200, noise=1)
    probes, truth = people_and_codes([10] * 40, length=200, noise=1, seed=1)
    with pytest.warns(UserWarning, match="nearest photo"):
        untrained = IFPClassifier().fit(features, owners)
    assert untrained.score(probes, truth) < 0.06
    assert np.isneginf(untrained.margins(features)).all()
    faces = labelled(owners, embeddings=features)
    with pytest.raises(InputError, match="two different photos"):
        evaluate(faces, Settings("embeddings"), Protocol(faces))


def test_held_out_people_are_absent_from_training():
    features, owners = people_and_codes([4] * 10)
    faces, train = labelled(owners), np.flatnonzero(owners > 1)
    ensembles = []
    for codes in (features, np.where(owners[:, None] > 1, features, features[::-1])):
        table = pair_table(faces, codes, Settings())
        ensembles.append(fit_on(train, table, owners_of(faces), Settings(training="paper")))
    assert len(ensembles[0].intercepts) == 8
    np.testing.assert_equal(*(ensemble.to_arrays() for ensemble in ensembles))


def test_pipelines_searches_enrolment_and_files(drawn, tmp_path):
    faces = age_datasets.load(drawn)
    pipeline = make_pipeline(RegionLBP(), IFPClassifier(statistics="min"))
    search = GridSearchCV(clone(pipeline), {"ifpclassifier__gamma": [0.01, 0.1]}, cv=2).fit(
        faces.images, faces.people
    )
    assert search.best_score_ > 0.4

    codes, known = RegionLBP().transform(faces.images), faces.people < "012"
    model = IFPClassifier(gamma=np.float64(0.01)).fit(codes[known], faces.people[known])
    svms = model.ensemble_
    model.enrol(codes[~known], faces.people[~known])
    assert model.ensemble_ is svms
    assert model.score(codes[~known], faces.people[~known]) > 0.4
    model.save(tmp_path / "model")
    loaded = IFPClassifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(codes), model.decision_function(codes))
    assert (loaded.match(codes[:1]) == model.match(codes)[:1]).all()


def test_extractors_give_equal_parts_from_their_regions():
    crops = np.zeros((1, 128, 128, 3), np.uint8)
    crops[:, 64:] = 200
    halves = (Region("top", 0, 0, 1, 0.4), Region("bottom", 0, 0.6, 1, 1))
    assert RawPixels(halves, patch=2).transform(crops).tolist() == [[0] * 4 + [200] * 4]
    noise = np.random.default_rng(0).integers(0, 200, (1, 128, 128, 1), np.uint8).repeat(3, -1)
    for extractor in (RegionLBP(), FaceLBP()):
        codes = extractor.transform(noise)
        assert codes.shape[1] % 10 == 0
        assert len(np.unique(codes)) > 100
        assert np.mean(codes == extractor.transform(noise + 40)) > 0.99


def test_the_command_scores_and_saves_a_model_for_verify_and_identify(drawn, cli, tmp_path):
    model = tmp_path / "model.npz"
    result = cli.json(
        "ifp", "--data", drawn, "--features", "lbp-regions", "--protocol", "lopo", "--out", model
    )
    assert (result["folds"], result["pairs"]) == (15, 90 * 15)
    assert min(result["rank1"], result["nearest_neighbour_rank1"]) > 5 * result["chance_rank1"]
    assert result["pair_accuracy"] == (result["tpr"] + result["tnr"]) / 2 > 0.6
    assert "already exists" in cli.error("ifp", "--data", drawn, "--out", model)
    assert "Nearest neighbour" in cli.text(
        "ifp", "--data", drawn, "--features", "raw", "--statistics", "paper"
    )

    for person, name in enumerate("abc", 41):
        for age in (25, 35):
            save_face(tmp_path / "gallery" / name / f"{age}.jpg", person, age)
    probe = save_face(tmp_path / "probe.jpg", 42)
    (answer,) = cli.json("identify", model, "--gallery", tmp_path / "gallery", probe)
    assert answer["matches"][0]["person"] == "b"
    child = save_face(tmp_path / "child.jpg", 50, 3)
    itself, other = (cli.json("verify", model, probe, photo) for photo in (probe, child))
    assert (itself["same"], other["same"]) == (True, False)


@pytest.mark.parametrize("dtype", [np.int16, np.int64, np.uint8])
def test_whole_numbers_that_are_quantities_get_a_fitting_distance(dtype):
    rng, owners = np.random.default_rng(0), np.arange(120) % 20
    points = rng.normal(size=(20, 40))[owners] + rng.normal(size=(120, 40)) * 0.8
    points = (128 + 22 * points).astype(dtype)
    assert IFPClassifier().fit(points[:80], owners[:80]).score(points[80:], owners[80:]) > 0.9


def test_codes_keep_the_hamming_distance_in_a_wider_type():
    rng, owners = np.random.default_rng(0), np.arange(60) % 12
    own, random = rng.integers(256, size=(12, 200))[owners], rng.integers(256, size=(60, 200))
    codes = np.where(rng.random(own.shape) < 0.75, random, own)
    assert IFPClassifier().fit(codes, owners).metric_ == "hamming"


@pytest.mark.filterwarnings("ignore:No SVM", "ignore:The number of unique classes")
@pytest.mark.parametrize("statistics", ["auto", "paper"])
@pytest.mark.parametrize("sizes", [[1] * 12, [1, 5, 5] * 4], ids=["all", "some"])
def test_a_person_with_one_photo_is_predicted(sizes, statistics):
    rng, owners = np.random.default_rng(0), np.repeat(np.arange(12), sizes)
    centres, sole = rng.normal(size=(12, 32)), np.flatnonzero(np.array(sizes) == 1)
    points = centres[owners] + rng.normal(size=(len(owners), 32)) / 4
    model = IFPClassifier(statistics=statistics).fit(points, owners)
    assert model.predict(points[np.isin(owners, sole)]).tolist() == sole.tolist()
    new = centres[sole] + rng.normal(size=(len(sole), 32)) / 4
    assert model.predict(new).tolist() == sole.tolist()


@pytest.mark.parametrize("gamma", [0.001, 0.1, 30])
def test_many_kernels_are_summed_as_few_are(gamma):
    rng = np.random.default_rng(0)
    points, vectors = rng.standard_t(5, size=(2, 4100, 2))
    weights = sparse.random_array((3, 4100), density=0.1, rng=0, format="csr")
    exact = weights @ np.exp(-gamma * cdist(vectors, points, "sqeuclidean"))
    sums = np.concatenate([*kernel_sums(points, vectors, weights, gamma)])
    np.testing.assert_allclose(sums, exact.T, atol=2e-3)


def test_sampled_training_is_bounded_and_ranks_as_the_papers_does(monkeypatch):
    features, owners = population(60, 8, 0)
    features += np.random.default_rng(0).normal(size=features.shape) * 0.8
    faces, sizes, fit = labelled(owners, embeddings=features), [], ifp.ensemble._fit_svm
    monkeypatch.setattr(
        "ifp.ensemble._fit_svm", lambda x, *rest: sizes.append(len(x)) or fit(x, *rest)
    )
    monkeypatch.setattr(selection, "MOST_SAMPLED_PROBES", 120)
    monkeypatch.setattr(selection, "MOST_SAMPLED_PAIRS", 120 * 30)
    monkeypatch.setattr(evaluation, "_KEPT", 1.2)

    def scored(training):
        sizes.clear()
        settings = Settings("embeddings", statistics="min-mean", gamma=0.01, training=training)
        return evaluate(faces, settings, Protocol(faces))

    paper = scored("paper")
    assert sizes == [2 * 48 * 8] * 48 * 5
    sampled = scored("sampled")
    assert sizes == [2 * 120] * 9 * 5
    assert 0.5 < sampled["rank1"] == pytest.approx(paper["rank1"], abs=0.03)
    assert sampled["pairs"] == paper["pairs"] == 480 * 60
    assert sampled["nearest_neighbour_cmc"] == paper["nearest_neighbour_cmc"]


def test_a_table_that_keeps_few_rows_gives_the_same_pairs():
    features, owners = people_and_codes([4] * 10)
    keys, rows = sample_keys(features), np.array([7, 0, 39, 7, 20])
    galleries = Galleries(features, owners, keys, 10, "hamming")
    table = PairTable(galleries, features, keys, (np.array([0, 3, 20]), np.array([1, 4, 8])))
    for index in (rows, np.ix_(rows, [1, 8]), np.ix_(rows, [1, 2]), np.ix_([20, 0], [4])):
        np.testing.assert_array_equal(table[index], galleries.pair(features, keys)[index])


def test_training_is_bounded_and_people_with_one_photo_do_not_crowd_it():
    owners = np.concatenate([np.arange(5000), [1, 2, 3]])
    probes, people = selection.training_part(owners, np.arange(len(owners)), "sampled", 0)
    assert 0.99 < len(people) * len(probes) / selection.MOST_SAMPLED_PAIRS <= 1
    assert {1, 2, 3, 5000, 5001, 5002} < set(probes)
    assert set(owners[probes]) == set(people)


def test_dropping_hopeless_candidates_saves_fits_and_keeps_the_choice(monkeypatch):
    features, owners = population(60, 8, 0)
    features += np.random.default_rng(0).normal(size=features.shape) * 0.8
    fits, fit = [], ifp.ensemble._fit_svm
    monkeypatch.setattr("ifp.ensemble._fit_svm", lambda *given: fits.append(1) or fit(*given))

    def chosen():
        fits.clear()
        svms = IFPClassifier().fit(features, owners).ensemble_
        return (svms.statistics, svms.gamma), len(fits)

    raced = chosen()
    monkeypatch.setattr(selection, "_still_in_the_race", lambda scores: scores)
    whole = chosen()
    assert raced[0] == whole[0] and raced[1] < whole[1]
