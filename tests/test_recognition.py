import itertools

import numpy as np
import pytest

from age_datasets import InputError
from age_datasets.matching.thresholds import accept_threshold
from age_datasets.metrics import recognition
from age_datasets.metrics.recognition import Search, rank_accuracy, standings, unit_rows
from age_datasets.protocols.pair_lists import Pairs, fold_accuracies, read_pairs
from support import labelled

RNG = np.random.default_rng(0)
PEOPLE = RNG.integers(0, 9, 40)
POINTS = unit_rows(RNG.normal(size=(9, 5))[PEOPLE] + RNG.normal(size=(40, 5)))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(recognition, "_BLOCK_PAIRS", 130)


@pytest.mark.parametrize("gap", [0, 10])
def test_rank1_equals_a_plain_loop(gap):
    faces, rows = labelled(PEOPLE, RNG.integers(0, 25, 40)), np.arange(40)
    outcomes = []
    for probe in rows:
        too_near = (PEOPLE[probe] == PEOPLE) & (abs(faces.ages - faces.ages[probe]) < gap)
        gallery = rows[~too_near & (rows != probe)]
        if PEOPLE[probe] in PEOPLE[gallery]:
            outcomes.append(
                PEOPLE[gallery[np.argmax(POINTS[gallery] @ POINTS[probe])]] == PEOPLE[probe]
            )
    standing = Search(faces, rows, rows).run(POINTS, POINTS, [gap])[f"gap{gap}"]
    assert recognition.hits(standing).tolist() == outcomes


def test_a_probe_meets_neither_itself_nor_its_copy():
    faces, rows = labelled(list("aaab"), digests=[0, 0, 1, 2]), np.arange(4)
    points = np.array([[1, 0], [1, 0], [-1, 0], [1, 1.0]])
    assert rank_accuracy(Search(faces, rows[:2], rows).run(points[:2], points, [0])["gap0"]) == 0


def test_ties_score_as_chance():
    mates = np.eye(4, dtype=bool)
    assert recognition.cmc(standings(np.zeros((4, 4)), mates, ~mates))[:5] == [
        0.25,
        0.5,
        0.75,
        1,
        1,
    ]


def test_verification_of_two_gaussians():
    impostor, genuine = RNG.normal(size=50_000), RNG.normal(2, size=50_000)
    figures = vars(recognition.error_rates(genuine, impostor))
    assert figures["eer"] == pytest.approx(0.1587, abs=0.005)
    assert figures["tar_at_far"]["0.01"] == pytest.approx(0.372, abs=0.02)
    assert np.mean(impostor > accept_threshold(impostor, 0.01)) == 0.01
    assert "0.001" not in recognition.error_rates(genuine, impostor[:500]).tar_at_far


def test_megaface_equals_brute_force():
    distractors = RNG.normal(size=(23, 5))
    expected = []
    for probe, mate in itertools.permutations(range(40), 2):
        if PEOPLE[probe] == PEOPLE[mate]:
            gallery = np.vstack([POINTS[mate], unit_rows(distractors)])
            expected.append(np.argmax(gallery @ POINTS[probe]) == 0)
    outcomes = recognition.megaface_hits(POINTS, PEOPLE, np.array_split(distractors, 4))
    assert 0 < sum(expected) < len(expected)
    assert (len(outcomes), outcomes.sum()) == (len(expected), sum(expected))


def test_a_folds_threshold_comes_from_the_other_folds():
    same, fold = np.tile([True, False], 20), np.arange(40) // 4
    scores = same + 5.0 * (fold == 0)  # fold 0 is separable, but only by a threshold of its own
    assert fold_accuracies(scores, Pairs(fold, fold, same, fold, 0)).tolist() == [0.5] + [1] * 9


def test_pair_lists(tmp_path):
    faces = labelled(PEOPLE, files=[f"set/{row}_Will Smith.jpg" for row in range(40)])
    lines = [f"{row}_Will Smith.jpg {row + 21}_Will Smith.jpg {row % 2}" for row in range(20)]
    (tmp_path / "pairs.txt").write_text("\n".join(["left right flag", *lines]))
    pairs = read_pairs(str(tmp_path / "pairs.txt"), faces)
    assert (pairs.missing, pairs.right[3], pairs.same[:2].tolist()) == (1, 24, [False, True])
    assert pairs.fold.tolist() == [row // 2 for row in range(19)]
    (tmp_path / "pairs.txt").write_text("\n".join([*lines, "a.jpg b.jpg"]))
    with pytest.raises(InputError, match="left right 0"):
        read_pairs(str(tmp_path / "pairs.txt"), faces)

    files = [f"{number:04}_{side}.jpg" for number in (199, 200, 400, 3999) for side in (0, 1)]
    pairs = read_pairs("cacd-vs", labelled([""] * 8, files=files))
    assert (pairs.same.tolist(), pairs.fold.tolist()) == ([True, False, True, False], [0, 0, 1, 9])
