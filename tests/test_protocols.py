import numpy as np
import pytest

from age_datasets import DataOptions, InputError
from age_datasets.protocols import Protocol, Split
from age_datasets.protocols.split import Overlap
from age_datasets.sources.layouts import list_source
from support import labelled

PEOPLE = np.repeat([f"{person:03}" for person in range(1, 83)], 3)


def morph_like(people=700):
    rng = np.random.default_rng(0)
    owners = np.repeat(np.arange(people), rng.integers(1, 7, people))
    genders = rng.choice(["male", "female"], people, p=[0.85, 0.15])
    races = rng.choice(["Black", "White", "Hispanic"], people, p=[0.7, 0.25, 0.05])
    ages = rng.integers(16, 70, len(owners))
    return labelled(owners, ages, genders=genders[owners], ethnicities=races[owners])


def test_kfold_deals_people_in_order_of_name():
    faces = labelled(PEOPLE[::-1])
    held_out = np.unique(faces.people[Protocol(faces)[4].test]).tolist()
    assert held_out == [f"{person:03}" for person in range(5, 83, 5)]


@pytest.mark.parametrize("name", ["kfold", "lopo", "morph-i", "morph-id-1", "all"])
def test_no_person_and_no_copy_is_on_two_sides(name):
    digests = np.random.default_rng(0).integers(0, 900, len(PEOPLE))  # copies, also across people
    faces = labelled(PEOPLE, digests=digests)
    for split in Protocol(faces, name):
        assert len(split.train)
        assert len(split.validation)
        for column in (faces.people, faces.digests):
            sides = [set(column[rows]) for rows in (split.train, split.validation, split.test)]
            assert sum(map(len, sides)) == len(set.union(*sides))


def test_without_people_copies_stay_together_and_the_seed_decides():
    faces = labelled([""] * 200, digests=np.arange(200) // 2)
    tests = [split.test for split in Protocol(faces)]
    assert sorted(np.concatenate(tests)) == list(range(200))
    assert all((test[::2] + 1 == test[1::2]).all() for test in tests)
    assert (
        tests[0].tolist()
        == Protocol(faces)[0].test.tolist()
        != Protocol(faces, seed=1)[0].test.tolist()
    )


def test_loio_keeps_the_person_in_training_and_says_so():
    faces = labelled(PEOPLE)
    protocol = Protocol(faces, "loio")
    assert len(protocol) == len(faces)
    for fold in range(0, 60, 3):
        split = protocol[fold]
        assert {fold + 1, fold + 2} <= set(split.train)
        assert fold not in split.gallery
        assert split.overlap(faces) == Overlap(person=1, image=0)


def test_morph_age_settings():
    faces = morph_like()
    assert len({tuple(split.test) for split in Protocol(faces, "morph-i")}) == 10

    first, second = Protocol(faces, "morph-ii")
    s1, s2 = (np.union1d(split.train, split.validation) for split in (first, second))
    assert set(s2) <= set(first.test) == set(range(len(faces))) - set(s1)
    cells = [
        ((faces.ethnicities[s1] == race) & (faces.genders[s1] == gender)).sum()
        for gender in ("male", "female")
        for race in ("Black", "White")
    ]
    assert cells == [3 * cells[2], 3 * cells[2], cells[2], cells[2]]
    assert first.overlap(faces).person > 0

    tested = np.concatenate([split.test for split in Protocol(faces, "morph-iii")])
    assert sorted(tested) == np.flatnonzero(faces.ethnicities == "White").tolist()


@pytest.mark.parametrize(("name", "people"), [("morph-id-1", 10_000), ("morph-id-2", 3000)])
def test_morph_identity_settings(name, people):
    faces = morph_like(13_617)
    (split,) = Protocol(faces, name)
    assert (len(split.test), split.note) == (people, "")
    for youngest, oldest in zip(split.gallery[:50], split.test, strict=False):
        ages = faces.ages[faces.people == faces.people[oldest]]
        assert youngest != oldest
        assert (faces.ages[youngest], faces.ages[oldest]) == (ages.min(), ages.max())
    assert (faces.people[split.gallery] == faces.people[split.test]).all()


def test_published_lists(tmp_path):
    faces = labelled(PEOPLE)
    for fold, separator in enumerate(" ,"):
        for part, rows in (("train", range(10 + fold, 200)), ("test", [fold, 5, 999])):
            lines = (separator.join([f"Album2/{row}.JPG", "54", "0"]) for row in rows)
            (tmp_path / f"Setting3_{part}_{fold}.txt").write_text("\r\n".join(lines))
    protocol = Protocol(faces, "lists", lists=[str(tmp_path)])
    assert [split.test.tolist() for split in protocol] == [[0, 5], [1, 5]]
    assert protocol[0].note == "1 listed images are not in the data"
    assert (
        vars(Split.from_json(protocol[1].to_json()))["train"].tolist() == protocol[1].train.tolist()
    )
    subsets = [str(tmp_path / f"Setting3_train_{fold}.txt") for fold in (0, 1)]
    assert Protocol(faces, "morph-ii", lists=subsets)[1].test[:12].tolist() == [*range(11), 200]


def test_agedbs_published_split_overlaps_in_people(real_data):
    entries = list_source(real_data / "agedb.csv", DataOptions()).entries
    faces = labelled([entry.person for entry in entries], files=[entry.file for entry in entries])
    (split,) = Protocol(faces, "agedb", lists=[str(real_data / "agedb.csv")])
    assert list(map(len, (split.train, split.validation, split.test))) == [12_208, 2140, 2140]
    assert split.overlap(faces).person == 2140


@pytest.mark.parametrize(
    ("people", "name", "fold", "message"),
    [
        (PEOPLE, "kfold", 5, "0 to 4"),
        (PEOPLE[:9], "kfold", 0, "5 folds need 5"),
        (["", "a"], "lopo", 0, "no person"),
        (PEOPLE, "agedb", 0, "`lists`"),
        (PEOPLE, "morph-ii", 0, "MORPH's CSV"),
    ],
)
def test_impossible_splits_are_refused(people, name, fold, message):
    with pytest.raises(InputError, match=message):
        Protocol(labelled(people), name)[fold]
