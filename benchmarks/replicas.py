"""Sets with the layouts of the licensed ones, and drawn faces."""

import shutil
from pathlib import Path

from age_datasets.drawing import draw_face

_PHOTOS_EACH = 4


def write_morph(folder: Path, images: int, distinct: int | None = None) -> None:
    """After `distinct` images the rest are copies, which are quicker to make."""
    (folder / "Album2").mkdir(parents=True)
    rows = ["id_num,picture_num,dob,doa,race,gender,facial_hair,age,age_diff,glasses,photo"]
    drawn: list[Path] = []
    for row in range(images):
        person, picture = divmod(row + 100_000 * _PHOTOS_EACH, _PHOTOS_EACH)
        age, race, gender = 16 + 7 * row % 50, "BW"[person % 2], "MMF"[person % 3]
        photo = folder / f"Album2/{person}_{picture}{gender}{age}.JPG"
        if row < (distinct or images):
            draw_face(person, age).photo.save(photo)
            drawn.append(photo)
        else:
            shutil.copyfile(drawn[row % len(drawn)], photo)
        rows.append(f"{person},{picture},,,{race},{gender},,{age},,,Album2/{photo.name}")
    (folder / "morph_2008_nonCommercial.csv").write_text("\n".join(rows))


def write_agedb(folder: Path, table: Path, pairs: Path, people: int) -> None:
    """As in the published split, every person is in all three parts."""
    folder.mkdir()
    rows = ["age,path,split"]
    parts = ("train",) * 4 + ("val", "val", "test", "test")
    for row in range(people * len(parts)):
        (person, place), age = divmod(row, len(parts)), 5 + 11 * row % 70
        name = f"{row}_Person{person}_{age}_{'mf'[person % 2]}.jpg"
        draw_face(500 + person, age).photo.save(folder / name)
        rows.append(f"{age},{folder.name}/{name},{parts[place]}")
    table.write_text("\n".join(rows))
    names = [row.split(",")[1] for row in rows[1:]]
    firsts = range(0, len(names), len(parts))
    lines = (f"{names[at]} {names[at + step]} {int(step > 0)}" for at in firsts for step in (1, -1))
    pairs.write_text("\n".join(lines))


def write_cacd_pairs(folder: Path) -> None:
    """Of each fold's 400 pairs, the first true one and the first false one."""
    folder.mkdir()
    for pair in range(0, 4000, 200):
        for side in (0, 1):
            person = pair + side * bool(pair % 400)
            draw_face(person, 20 + 10 * side).photo.save(folder / f"{pair:04}_{side}.jpg")


def write_distractors(folder: Path, images: int) -> None:
    folder.mkdir()
    for row in range(images):
        draw_face(900 + row, 30).photo.save(folder / f"{row}.jpg")
