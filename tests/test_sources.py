"""Layouts, on replicas: real layouts and names, drawn faces."""

import csv
import gzip
import shutil

import numpy as np
import pytest
from PIL import Image

import age_datasets
from age_datasets import DataOptions, InputError
from age_datasets.sources.layouts import Entry, list_source
from age_datasets.sources.layouts.named import parse_name, recognise_names
from support import save_face

REPLICAS = {
    "agedb": {
        "AgeDB/16070_WillSmith _36_m.jpg": (36, "WillSmith", "male"),
        "AgeDB/15872_St\u0412phaneAudran_44_f.jpg": (44, "St\u0412phaneAudran", "female"),
        "AgeDB/0_MariaCallas_35_f.jpg": (35, "MariaCallas", "female"),
    },
    "cacd": {
        "CACD2000/29_50_Cent_0011.jpg": (29, "50_Cent", ""),
        "CACD2000/45_Harry_Connick_Jr._0002.jpg": (45, "Harry_Connick_Jr.", ""),
        "CACD2000/46_Gail_O'Grady_0007.jpg": (46, "Gail_O'Grady", ""),
        "CACD2000/42_Rene\u0301e_Zellweger_0004.jpg": (42, "Renée_Zellweger", ""),
        "CACD2000/56_Rekha_0011.jpg": (56, "Rekha", ""),
    },
    "utkface": {
        "UTKFace/100_1_0_20170110183726390.jpg.chip.jpg": (100, "", "female"),
        "UTKFace/24_0_1_20170116220224657 .jpg.chip.jpg": (24, "", "male"),
        "UTKFace/39_1_20170116174525125.jpg.chip.jpg": (39, "", "female"),
        "UTKFace/55_0_0_20170116232725357jpg.chip.jpg": (55, "", "male"),
    },
    "morph": {
        "Album2/900001_0M54.JPG": (54, "900001", "male"),
        "Album2/900002_08F31.JPG": (31, "900002", "female"),
    },
    "fgnet": {"images/001A43a.JPG": (43, "001", ""), "images/002a05.jpg": (5, "002", "")},
    "folders": {"set/ann/age 7.jpg": (7, "ann", ""), "set/bo/image_3_age41.jpg": (41, "bo", "")},
}


def labels(faces):
    columns = zip(faces.ages.tolist(), faces.people.tolist(), faces.genders.tolist(), strict=True)
    return dict(zip(faces.files.tolist(), columns, strict=True))


def listed(path, **options):
    listing = list_source(path, DataOptions(**options))
    return [(entry.file, entry.age, entry.person) for entry in listing.entries], listing.skipped


@pytest.mark.parametrize("dataset", REPLICAS)
def test_each_layout_is_recognised_and_aligned_by_dlib(dataset, tmp_path):
    for person, (file, (age, *_)) in enumerate(REPLICAS[dataset].items()):
        save_face(tmp_path / file, person, age)
    faces = age_datasets.load(tmp_path)
    assert (faces.dataset, faces.skipped) == (dataset, ())
    assert labels(faces) == REPLICAS[dataset]
    assert faces.images.shape == (len(faces), 128, 128, 3)


def test_morph_takes_its_labels_from_its_table(tmp_path):
    for file in ("900001_0M54.JPG", "900002_08F31.JPG", "900003_1M20.JPG"):
        save_face(tmp_path / "Album2" / file, int(file[:6]))
    (tmp_path / "morph_2008_nonCommercial.csv").write_text(
        "id_num,picture_num,dob,doa,race,gender,facial_hair,age,age_diff,glasses,photo\n"
        "900001,0,01/02/1950,03/04/2004,B,F,,54,,,Album2/900001_0M54.JPG\n"
        "900002,8,01/02/1973,03/04/2004,W,F,,31,12,,Album2/900002_08F31.jpg\n"
        "900004,0,01/02/1973,03/04/2004,W,M,,31,,,Album2/900004_0M31.JPG\n"
    )
    faces = age_datasets.load(tmp_path)
    assert faces.dataset == "morph"
    assert list(labels(faces).values()) == [(54, "900001", "female"), (31, "900002", "female")]
    assert faces.ethnicities.tolist() == ["Black", "White"]
    assert [skipped.reason for skipped in faces.skipped] == [
        "not in morph_2008_nonCommercial.csv",
        "no such file",
    ]


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive_equals_its_folder(form, drawn, tmp_path):
    copy = shutil.copytree(drawn, tmp_path / "set" / "FGNET")
    save_face(tmp_path / "set" / "__MACOSX" / "._001A02.JPG")
    archive = shutil.make_archive(tmp_path / "set", form, copy.parent)
    np.testing.assert_array_equal(
        age_datasets.load(archive).images, age_datasets.load(drawn).images
    )


def test_every_image_is_kept_or_listed_with_a_reason(drawn, tmp_path, cli):
    images = shutil.copytree(drawn, tmp_path / "set") / "images"
    first, second, third = sorted(images.iterdir())[:3]
    first.write_bytes(first.read_bytes()[:900])
    second.write_text("not an image")
    (images.parent / "points" / f"{third.stem.lower()}.pts").write_text("{ 1 2 }")
    Image.new("RGB", (200, 200), "grey").save(images / "099A10.JPG")
    save_face(images / "holiday.jpg")
    sheet, histogram = tmp_path / "sheet.png", tmp_path / "ages.png"
    summary = cli.json("data", images.parent, "--contact-sheet", sheet, "--histogram", histogram)
    assert (summary["images"], summary["people"]) == (87, 15)
    causes = ["damaged", "not a readable image", "68 points", "no face found", "not named like"]
    assert all(
        cause in item["reason"] for cause, item in zip(causes, summary["skipped"], strict=True)
    )
    assert Image.open(sheet).size == (1280, 768)
    assert Image.open(histogram).width > 500
    assert "Left out: 5" in cli.text("data", images.parent)
    assert "new file" in cli.error("data", images.parent, "--contact-sheet", sheet)


def test_unusable_sources_get_one_line(tmp_path, cli):
    assert "does not exist" in cli.error("data", tmp_path / "nowhere")
    assert "holds no images" in cli.error("data", tmp_path)
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    assert "cannot unpack" in cli.error("data", tmp_path / "cut.zip")
    (tmp_path / "labels.csv").write_text("file,age\nabsent.jpg,3\n")
    assert "absent.jpg: no such file" in cli.error("data", tmp_path / "labels.csv")
    (tmp_path / "own.npz").write_text("x")
    assert "numpy.savez" in cli.error("data", tmp_path / "own.npz")


@pytest.mark.parametrize(
    "text",
    [
        "file,age,person\na/1.jpg,7.5,Zoë\na/2.jpg,30,Zoë\n",
        "\ufeffFile Name;Age;Person\r\na\\1.jpg;7,5;Zoë\r\n;;\r\na\\2.jpg;30,0;ZOË\r\n",
        "My photos\n\nperson\tfile\tage\nZoë \ta/1.jpg\t7.5 years\nZoe\u0308\ta/2.jpg\t30\u00a0\n",
        "```csv\nfile,age,person\na/1.jpg,\uff17.\uff15,Zoë\na/2.jpg,30,Zoë\n```\n",
        'sep=,\n"file", "age", "person",\n"a/1.jpg", "7,5", "Zoë",\n'
        "file,age,person,\na/2.jpg,30,Zoë\n",
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (tmp_path / "labels.csv").write_text(text, newline="")
    assert listed(tmp_path / "labels.csv") == (
        [("a/1.jpg", 7.5, "Zoë"), ("a/2.jpg", 30, "Zoë")],
        [],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,age,person\n1.jpg,3,Zoë\n".encode("cp1252"), "save it as UTF-8"),
        (b"1.jpg,3,ann\n", "no header"),
        (b"file,age,person\n1.jpg,7,5,ann\n", "line 2 has more cells"),
        (b"file,age,age\n1.jpg,7,5\n", "two columns"),
        (b'file,age,person\n1.jpg,7,"ann\n2.jpg,8,bo\n', "check its quotes"),
    ],
)
def test_an_ambiguous_table_is_refused(content, message, tmp_path):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        listed(tmp_path / "labels.csv")


def test_bad_rows_are_listed_and_absent_labels_are_allowed(tmp_path):
    rows = [
        "1.jpg,-4,a",
        "2.jpg,1987,a",
        "3.jpg,,",
        "4.jpg,5,007",
        "4.jpg,5,7",
        "5.jpg,5,a",
        "5.jpg,6,a",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["file,age,person", *rows]))
    kept, skipped = listed(tmp_path / "labels.csv")
    assert kept == [("3.jpg", None, ""), ("4.jpg", 5, "007")]
    assert [item.file for item in skipped] == ["1.jpg", "2.jpg", "4.jpg", "5.jpg"]


def test_folders_never_guess(tmp_path):
    for file in ("ann/001.jpg", "bo/002.jpg"):
        save_face(tmp_path / file)
    assert listed(tmp_path)[0] == [("ann/001.jpg", None, "ann"), ("bo/002.jpg", None, "bo")]
    save_face(tmp_path / "test/cy/1.jpg")
    with pytest.raises(InputError, match="cannot tell whose photo"):
        listed(tmp_path)


def test_own_photos_are_not_mistaken_for_cacd(tmp_path):
    for file in ("ann/12_IMG_0034.jpg", "bo/13_IMG_0035.jpg"):
        save_face(tmp_path / file)
    assert [labels[1:] for labels in listed(tmp_path)[0]] == [(None, "ann"), (None, "bo")]
    assert recognise_names(["25_Dec_2019.jpg"]) is None


def test_cacd_subsets(tmp_path):
    for name in ("20_Ann_O'Lee_0001", "20_Ann_O'Lee_0002", "21_Ann_O'Lee_0003", "30_Bo_Day_0001"):
        save_face(tmp_path / f"{name}.jpg")
    (tmp_path / "keep.txt").write_text("ann o\u2019lee\r\n\r\nNot There\r\n")
    kept, skipped = listed(tmp_path, keep_people=str(tmp_path / "keep.txt"), one_per_age=True)
    assert [file for file, *_ in kept] == ["20_Ann_O'Lee_0001.jpg", "21_Ann_O'Lee_0003.jpg"]
    assert len(skipped) == 2


def test_every_real_agedb_name(real_data):
    rows = list(csv.DictReader((real_data / "agedb.csv").read_text().splitlines()))
    assert recognise_names([row["path"] for row in rows]) == "agedb"
    entries = [parse_name("agedb", row["path"]) for row in rows]
    assert [entry.age for entry in entries] == [int(row["age"]) for row in rows]
    assert (len(entries), len({entry.person for entry in entries})) == (16_488, 567)


def test_every_real_cacd_name(real_data):
    names = gzip.decompress((real_data / "cacd-names.txt.gz").read_bytes()).decode().splitlines()
    assert recognise_names(names) == "cacd"
    entries = [parse_name("cacd", name) for name in names]
    assert all(isinstance(entry, Entry) and 14 <= entry.age <= 62 for entry in entries)
    assert (len(entries), len({entry.person for entry in entries})) == (89_633, 2000)


def test_real_fgnet(real_data, cli):
    summary = cli.json("data", real_data / "FGNET.zip")
    figures = [summary[key] for key in ("images", "people", "age_min", "age_max", "skipped")]
    assert figures == [1002, 82, 0, 69, []]
