"""No test person reaches training unannounced."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.sparse.csgraph import connected_components

import age_datasets
from age_datasets import InputError
from age_datasets.drawing import draw_face
from age_datasets.photos import copies
from age_datasets.protocols import Protocol
from support import (
    SMOKE,
    TINY_GENERATOR,
    UNALIGNED,
    UNTRAINED,
    edit_npz,
    labelled,
    save_noise,
    split_of,
    write_embeddings,
    write_table,
)

pytestmark = pytest.mark.usefixtures("one_device")

OWNERS = np.repeat(np.arange(10), 3)


def load(source, **options):
    return age_datasets.load(source, landmarks="none", **options)


@pytest.fixture
def table(tmp_path):
    """Writes a table of 30 images with ages, and with these further columns."""
    files = [save_noise(tmp_path / "set" / f"{row:02}.png", row).name for row in range(30)]

    def write(**columns):
        rows = zip(files, 20 + np.arange(30) % 7, *columns.values(), strict=True)
        return write_table(tmp_path / "set" / "labels.csv", ",".join(["file,age", *columns]), rows)

    return write


def people_on_both_sides(faces, split):
    return set(faces.people[split.test]) & set(faces.people[split.train])


@pytest.mark.parametrize("header", ["patient", "Participant ID", "individual_id"])
def test_the_usual_headers_name_people(header, table):
    assert len(set(load(table(name=range(30), **{header: OWNERS})).people)) == 10


@pytest.mark.parametrize("key", ["person", "subjects", "identities"])
def test_the_usual_keys_name_people(key, embeddings, tmp_path):
    people = np.load(embeddings)["people"]
    source = edit_npz(embeddings, tmp_path / "own.npz", people=None, **{key: people.astype("S")})
    assert load(source).people.tolist() == people.tolist()


def test_a_column_that_could_name_people_must_be_explained(table, embeddings, cli, tmp_path):
    source = table(width=OWNERS, blur=OWNERS / 7, remark=range(30), sitter=OWNERS)
    train = ("train", "--data", source, *UNALIGNED, *UNTRAINED, "--out", tmp_path / "run")
    assert "its sitter could: give --person-column sitter" in cli.error(*train)
    assert "has no column siter" in cli.error(*train, "--person-column", "siter")
    assert len(set(load(source, person_column="Sitter").people)) == 10
    assert not any(load(source, person_column="none").people)
    keyed = edit_npz(embeddings, tmp_path / "own.npz", people=None, y=np.arange(240) // 8)
    with pytest.raises(InputError, match='person_column="y"'):
        load(keyed)
    assert len(set(load(keyed, person_column="y").people)) == 30


def test_a_tables_folders_could_name_people(tmp_path):
    files = [save_noise(tmp_path / name / f"{n}.png") for name in ("al", "bo", "cy") for n in "12"]
    source = write_table(tmp_path / "own.csv", "file,age", [(file, 5) for file in files])
    with pytest.raises(InputError, match='person_column="folder"'):
        load(source)
    assert load(source, person_column="folder").people[::2].tolist() == ["al", "bo", "cy"]


def test_every_result_without_people_says_that_it_was_split_by_image(embeddings, cli, tmp_path):
    data = ("--data", edit_npz(embeddings, tmp_path / "own.npz", people=None), *UNTRAINED)
    run = tmp_path / "run"
    cli.text("train", *data, "--out", run)
    cli.text("report", run, "--out", tmp_path / "page.html")
    texts = [
        cli.text("train", *data, "--out", run),
        cli.text("eval", run),
        cli.text("crossval", *data, "--out", tmp_path / "folds"),
        cli.text("experiment", "imagenet", *data, "--protocol", "all", "--out", tmp_path / "all"),
        (run / "model" / "README.md").read_text(),
        (tmp_path / "page.html").read_text(),
    ]
    assert ["split by image" in text for text in texts] == [True] * 6


@pytest.mark.parametrize("name", ["12_IMG_{:04}.png", "18_Birthday_{:04}.png", "100A{:02}.png"])
def test_what_the_user_stated_beats_names_like_a_public_sets(name, tmp_path):
    files = [save_noise(tmp_path / "flat" / name.format(row)).name for row in range(4)]
    write_table(
        tmp_path / "flat/labels.csv", "file,age,person", zip(files, "7777", "aabb", strict=True)
    )
    faces = load(tmp_path / "flat")
    assert (faces.people.tolist(), set(faces.ages)) == ([*"aabb"], {7})
    for row, person in enumerate(["Ann", "Ann", "Bo"]):
        save_noise(tmp_path / "folders" / person / name.replace("day", "day" * row).format(row))
    assert load(tmp_path / "folders").people.tolist() == ["Ann", "Ann", "Bo"]


def test_a_public_set_may_lie_in_several_folders(tmp_path):
    for file in ("part1/001A02.png", "part1/002A05.png", "part2/001A09.png"):
        save_noise(tmp_path / file)
    faces = load(tmp_path)
    assert (faces.dataset, faces.people.tolist()) == ("fgnet", ["001", "002", "001"])


@pytest.mark.parametrize("header", ["split", "Partition"])
def test_a_split_column_is_obeyed(header, table, cli, tmp_path):
    parts = np.select([OWNERS < 2, OWNERS < 4], ["TEST", "valid"], "train")
    source = table(person=OWNERS, **{header: parts})
    for name, data in (("table", source), ("folder", source.parent)):
        cli.json("train", "--data", data, *UNALIGNED, *UNTRAINED, "--out", tmp_path / name)
        split = split_of(tmp_path / name)
        assert (split["test"], split["validation"]) == ([*range(6)], [*range(6, 12)])
    assert cli.json("ifp", "--data", source, *UNALIGNED, "--features", "raw")["images"] == 6


def test_a_split_column_with_a_person_on_both_sides_needs_a_protocol(embeddings, cli, tmp_path):
    parts = np.where(np.arange(240) % 8, "train", "test")
    data = ("--data", edit_npz(embeddings, tmp_path / "own.npz", split=parts), *UNTRAINED)
    assert "--protocol lists" in cli.error("train", *data, "--out", tmp_path / "run")
    followed = cli.json("train", *data, "--protocol", "lists", "--out", tmp_path / "run")
    assert followed["overlap"]["person"] == followed["images"] == 30
    folded = cli.json("train", *data, "--protocol", "kfold", "--out", tmp_path / "other")
    assert (folded["overlap"]["person"], folded["images"]) == (0, 48)


@pytest.mark.parametrize("layout", ["folders", "table", "npz"])
def test_one_rule_tells_people_apart_in_every_layout(layout, tmp_path):
    names = ["P002", "p002", "p_2", "Ann Lee", "AnnLee", "Nan", "1-12", "11-2", "unknown", "nan"]
    files = [save_noise(tmp_path / "set" / name / "1.png") for name in names]
    source = {
        "folders": tmp_path / "set",
        "table": write_table(tmp_path / "own.csv", "file,person", zip(files, names, strict=True)),
        "npz": tmp_path / "own.npz",
    }[layout]
    np.savez(tmp_path / "own.npz", embeddings=np.eye(10), people=names, files=list(map(str, files)))
    faces = load(source)
    person_of = {
        file.split("/")[-2]: who for file, who in zip(faces.files, faces.people, strict=True)
    }
    assert [person_of[name] for name in names] == [
        *["P002"] * 3,
        *["Ann Lee"] * 2,
        *("Nan", "1-12", "11-2", "", ""),
    ]


def test_missing_ids_are_not_one_person(tmp_path):
    np.savez(tmp_path / "own.npz", embeddings=np.eye(4), people=[1, np.nan, np.nan, 1])
    assert load(tmp_path / "own.npz").people.tolist() == ["1.0", "", "", "1.0"]


def altered(photo, number):
    side = (120, 300, 150)[number % 3]
    photo = photo.resize((side, side))
    return ImageOps.mirror(photo) if number % 2 else photo


def test_altered_copies_stay_on_one_side_and_out_of_another_set(cli, tmp_path):
    for folder in ("own", "other"):
        (tmp_path / folder).mkdir()
    for number in range(20):
        photo, name = draw_face(number, 20 + number).photo, f"age{20 + number}"
        photo.save(tmp_path / "own" / f"{name}.png")
        altered(photo, number).save(tmp_path / "own" / f"{name}_copy.jpg", quality=70)
        altered(photo, number + 1).save(tmp_path / "other" / f"{name}.webp", quality=80)
        draw_face(number, 20 + number, 1).photo.save(tmp_path / "other" / f"{name}_new.png")
    assert cli.json("data", tmp_path / "own", *UNALIGNED)["copies"] == 20
    for split in Protocol(load(tmp_path / "own")):
        assert (split.test[::2] + 1 == split.test[1::2]).all()
    run = tmp_path / "run"
    cli.json("train", "--data", tmp_path / "own", *UNALIGNED, *UNTRAINED, "--out", run)
    cli.json("export", run, "--out", tmp_path / "bundle")
    for model in (run, tmp_path / "bundle"):
        assert cli.json("eval", model, "--data", tmp_path / "other")["images"] == 20 + 4


def test_photos_that_share_a_frame_are_no_copies(tmp_path):
    frame = Image.open(save_noise(tmp_path / ".frame.png", 0)).resize((600, 600))
    for person in range(24):
        frame.paste(draw_face(person, 30).photo.resize((100, 100)), (250, 250))
        frame.save(tmp_path / f"{person}.jpg", quality=95)
    assert len(set(load(tmp_path).digests)) == 24


def test_fgnet_has_next_to_no_copies(real_data, cli):
    assert cli.json("data", real_data / "FGNET.zip")["copies"] <= 4


def test_a_parent_that_saw_the_test_people_is_refused_through_any_descent(
    embeddings, cli, tmp_path
):
    def train(name, *options, data=embeddings):
        return ("train", "--data", data, *UNTRAINED, "--out", tmp_path / name, *options)

    cli.json(*train("first"))
    cli.json(*train("same", "--init-from", tmp_path / "first"))
    unrelated = write_embeddings(tmp_path / "unrelated.npz", seed=1)
    second = cli.json(
        *train("second", "--fold", 1, "--init-from", tmp_path / "first", data=unrelated)
    )
    assert "taken to show somebody else" in second["note"]
    cli.json("export", tmp_path / "second", "--out", tmp_path / "bundle")
    for parent in ("first", "bundle"):
        assert "has seen people" in cli.error(
            *train("no", "--fold", 1, "--init-from", tmp_path / parent)
        )

    shutil.rmtree(tmp_path / "first")
    cli.json(*train("first", "--feature-width", 16, "--pretrain-steps", 1))
    assert "has been replaced" in cli.error(*train("same", "--init-from", tmp_path / "first"))


def test_a_parent_knows_people_by_name_and_holds_no_name(cli, tmp_path):
    names = np.repeat([f"Sitter {letter * 2}" for letter in "abcdefghij"], 24)
    first, later = (
        edit_npz(write_embeddings(tmp_path / f"{seed}.npz", seed=seed), people=names)
        for seed in (0, 1)
    )
    cli.json("train", "--data", first, *UNTRAINED, "--out", tmp_path / "run")
    cli.json("export", tmp_path / "run", "--out", tmp_path / "bundle")
    assert b"Sitter" not in b"".join(path.read_bytes() for path in (tmp_path / "bundle").iterdir())
    child = ("--fold", 1, "--init-from", tmp_path / "bundle", "--out", tmp_path / "child")
    assert "has seen people" in cli.error("train", "--data", later, *UNTRAINED, *child)


def test_the_guards_hold_when_the_same_files_come_as_a_table(drawn, cli, tmp_path):
    photos = sorted((drawn / "images").iterdir())
    rows = [
        (shutil.copy(photo, tmp_path / f"{row}.jpg"), photo.stem[4:], f"who{row // 6 * 'x'}")
        for row, photo in enumerate(photos)
    ]
    own = (*UNALIGNED, "--data", write_table(tmp_path / "own.csv", "file,age,person", rows))
    original = (*UNALIGNED, "--data", drawn)
    cli.json("train", *original, *UNTRAINED, "--protocol", "loio", "--out", tmp_path / "run")
    assert cli.json("eval", tmp_path / "run", *own[2:])["overlap"]["person"] == 1

    cli.json("synthesize", *original, *TINY_GENERATOR, "--out", tmp_path / "generator")
    views = ("--task", "identity", "--views", "generator", "--views-from", tmp_path / "generator")
    assert "has seen people" in cli.error(
        "train", *own, *UNTRAINED, *views, "--fold", 1, "--out", tmp_path / "no"
    )


def lists(folder, **rows):
    for name, numbers in rows.items():
        (folder / f"{name}.txt").write_text("\n".join(f"{row}.jpg" for row in numbers))
    return Protocol(labelled(OWNERS), "lists", lists=[str(folder)])[0]


def test_a_trainval_list_is_for_training(tmp_path):
    split = lists(tmp_path, trainval=range(24), test=range(24, 30))
    assert sorted([*split.train, *split.validation]) == [*range(24)]
    split = lists(tmp_path, train=range(18), val=range(18, 24))
    assert (len(split.train), split.validation.tolist()) == (18, [*range(18, 24)])


@pytest.mark.parametrize(
    ("train", "val", "message"),
    [
        (range(24), range(18, 24), "both training and validation: list each once"),
        (range(0, 24, 2), range(1, 24, 2), "are in both training and validation"),
        (range(25), (), "both training and test"),
    ],
)
def test_lists_that_overlap_are_refused(train, val, message, tmp_path):
    with pytest.raises(InputError, match=message):
        lists(tmp_path, train=train, val=val, test=range(24, 30))


def test_eval_reads_the_runs_own_data_as_the_run_did(table, cli, tmp_path):
    source, run = table(person=OWNERS), tmp_path / "run"
    (tmp_path / "keep.txt").write_text("\n".join(map(str, range(7))))
    options = ("--keep-people", tmp_path / "keep.txt", "--one-per-age", *UNALIGNED, *UNTRAINED)
    trained = cli.json("train", "--data", source, *options, "--out", run)
    moved = shutil.copytree(source.parent, tmp_path / "moved") / source.name
    assert cli.json("eval", run, "--data", moved).items() <= trained.items()

    saved = json.loads((run / "split.json").read_text())
    saved["rows"]["test"] = saved["rows"]["train"][:6]
    (run / "split.json").write_text(json.dumps(saved))
    assert "split.json is damaged or was edited" in cli.error("eval", run)


def test_an_experiment_prints_its_overlap(embeddings, cli, tmp_path):
    for name, rows in (("train", range(0, 240, 2)), ("test", range(1, 40, 2))):
        (tmp_path / f"{name}.txt").write_text("\n".join(map(str, rows)))
    options = ("--protocol", "lists", "--lists", *tmp_path.glob("*.txt"), "--out", tmp_path / "all")
    text = cli.text("experiment", "imagenet", "--data", embeddings, *SMOKE, *options)
    assert "Overlap: 20 of these images show a person seen in training" in text


def test_a_chain_of_copies_is_one_image(monkeypatch):
    rng = np.random.default_rng(0)
    for _ in range(30):
        hashes, links = rng.integers(0, 40, 60), rng.integers(0, 25, (rng.integers(25), 2))
        firsts = np.unique(hashes, return_index=True)[1]
        monkeypatch.setattr(copies, "_near_pairs", lambda *_, links=links: 2 * links)
        graph = np.equal.outer(hashes, hashes)
        graph[tuple(firsts[links].T)] = True
        groups = connected_components(graph, directed=False)[1]
        found = copies.first_copies(hashes, np.ones((60, 2, copies.WORDS), np.uint64))
        np.testing.assert_array_equal(found, np.equal.outer(groups, groups).argmax(-1))
