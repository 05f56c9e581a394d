"""The commands on labels other than age, and files of settings."""

import csv
import io
import json
import re
import tomllib

import numpy as np
import pytest

import age_datasets
from age_datasets import InputError
from ordcon_jax import make_config
from ordcon_jax.labels import Label
from ordcon_jax.settings import flat
from ordcon_jax.training.presets import Situation, resolve
from support import SMOKE, UNALIGNED, UNTRAINED, made_up_table, save_noise, write_table

pytestmark = pytest.mark.usefixtures("one_device")

X, Y = made_up_table(200)
AGE_WORDS = re.compile(r"\b(ages?|years?|faces?)\b", re.IGNORECASE)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def table(tmp_path):
    rows = ((f"=lot{row}", *X[row], 1e4 * Y[row]) for row in range(len(X)))
    return write_table(tmp_path / "lots.csv", "id,a,b,c,d,price", rows)


def test_a_table_of_numbers_goes_through_every_command(table, cli, tmp_path):
    run, options = tmp_path / "run", (*SMOKE, "--pretrain-steps", 60, "--learning-rate", 0.01)
    assert "Inputs: a, b, c, d" in cli.text("data", table, "--label", "price")
    result = cli.json("crossval", "--data", table, "--label", "price", "--out", run, *options)
    assert (result["label"], result["images"]) == ("price", 200)
    assert result["mae"] < 0.6 * result["baseline_mae"]
    held = rows_of((run / "predictions.csv").read_text())
    assert sorted(row["row"] for row in held) == sorted(f"'=lot{row}" for row in range(200))
    errors = [float(row["predicted_price"]) - float(row["true_price"]) for row in held]
    assert np.abs(errors).mean() == pytest.approx(result["mae"])

    fold = run / "fold-0"
    cli.json("report", run, "--out", tmp_path / "page.html")
    page = re.sub(
        r"<style.*?</style>|<[^>]*>", "", (tmp_path / "page.html").read_text(), flags=re.S
    )
    for text in (cli.text("eval", fold), (fold / "model/README.md").read_text(), page):
        assert "price" in text
        assert not AGE_WORDS.findall(text)

    first = next(row for row in range(200) if held[0]["row"] == f"'=lot{row}")
    new = write_table(tmp_path / "new.csv", "d;c;note;b;a", [])
    cells = [str(value).replace(".", ",") for value in X[first, ::-1]]
    new.write_text(f"{new.read_text()}{';'.join([*cells[:2], 'text', *cells[2:]])}\n1;2;;;4\n")
    whole, gap = cli.json("predict", fold, new)
    # In a batch of another size, float32 sums round otherwise.
    assert whole["price"] == pytest.approx(float(held[0]["predicted_price"]), rel=1e-4)
    assert gap == {"file": "line 3", "error": "it has no b"}
    assert "no column a" in cli.error("predict", fold, write_table(new, "b,c,d", [(1, 2, 3)]))

    more_x, more_y = made_up_table(50, seed=1)
    other = write_table(
        tmp_path / "other.csv", "price,d,c,b,a", np.c_[1e4 * more_y, more_x[:, ::-1]]
    )
    scored = cli.json("eval", fold / "model", "--data", other)
    assert scored["mae"] < 0.7 * scored["baseline_mae"]


def test_a_table_of_photos_trains_on_any_column(cli, tmp_path):
    photos = [save_noise(tmp_path / "photos" / f"{row}.png", row) for row in range(30)]
    rows = ((photo.name, "unknown?", 1.7e9 + row) for row, photo in enumerate(photos))
    write_table(tmp_path / "photos" / "labels.csv", "file,age,Taken At", rows)
    run, source = tmp_path / "photos" / "run", ("--data", tmp_path / "photos", *UNALIGNED)
    result = cli.json("train", *source, "--label", "taken_at", "--out", run, *UNTRAINED)
    assert (result["images"], result["skipped"], result["task"]) == (6, 0, "ordered")
    held = rows_of((run / "predictions.csv").read_text())
    assert all(float(row["true_taken_at"]) == 1.7e9 + int(row["file"][:-4]) for row in held)
    (row,) = rows_of(cli.text("predict", run, photos[0], "--csv"))
    assert 0 <= float(row["taken_at"]) - 1.7e9 < 30
    assert cli.json("eval", run)["mae"] == result["mae"]  # the run's own CSV is no table of labels
    assert "one of file, age, Taken At" in cli.error("data", *source[1:], "--label", "height")


def test_columns_get_their_roles(tmp_path):
    header = ",patient,age,customer_id,split,score"
    rows = [(n, f"p{n % 4}", 20 + n, n % 3, "train", "" if n == 2 else n / 2) for n in range(8)]
    table = age_datasets.load(write_table(tmp_path / "own.csv", header, rows), label="Score")
    assert table.columns == ("age", "customer_id")
    assert table.people[:3].tolist() == ["p0", "p1", "p3"]
    assert table.skipped == (("2", "it has no score"),)
    unnamed = write_table(tmp_path / "own.csv", header.replace("patient", "note"), rows)
    with pytest.raises(InputError, match='person_column="customer_id"'):
        age_datasets.load(unnamed, label="score", drop_columns=("note",))


@pytest.mark.parametrize(
    ("cell", "delimiter", "outcome"),
    [
        ("1,5", ";", 1.5),
        ("1.234,5", ";", 1234.5),
        ('"1,234.5"', ",", 1234.5),
        ("\u22122e3", "\t", -2000),
        ('"1,234"', ",", "thousands or decimals"),
        ("1.234", ";", "thousands or decimals"),
        ("red", ",", "line 2: the x 'red' is not a number"),
        ("inf", ",", "not finite"),
    ],
)
def test_a_cell_is_read_as_typed_or_refused(cell, delimiter, outcome, tmp_path):
    (tmp_path / "own.csv").write_text(f"\ufeffx{delimiter}y\r\n{cell}{delimiter}1\r\n")
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            age_datasets.load(tmp_path / "own.csv", label="y")
    else:
        assert age_datasets.load(tmp_path / "own.csv", label="y").embeddings == [[outcome]]


@pytest.mark.parametrize("last", ["Total;;", ";21.000;18", "mean;7;7"])
def test_a_tables_notation_and_its_total_are_understood(last, tmp_path):
    rows = [f"r{row};{1 + row}.000;{row},5" for row in range(6)]
    (tmp_path / "own.csv").write_text("\n".join(["id;x;y", *rows, last]))
    table = age_datasets.load(tmp_path / "own.csv", label="y")
    assert table.embeddings[:, 0].tolist() == [1000, 2000, 3000, 4000, 5000, 6000]
    assert len(table.skipped) == 1


def test_a_runs_own_file_repeats_it_and_flags_win(embeddings, cli, tmp_path):
    own = tmp_path / "own.toml"
    own.write_text(
        f'\ufeffdata = "{embeddings}"\npreset = "smoke"\nseed = 3\n'
        '[lengths]\npretrain-epochs = 9\nreversal_start = "None"\n'
    )
    first = cli.json("train", "--config", own, "--pretrain-steps", 20, "--out", tmp_path / "first")
    written = tomllib.loads((tmp_path / "first" / "config.toml").read_text())
    assert (written["seed"], written["pretrain_steps"], written["pretrain_epochs"]) == (
        3,
        20,
        "None",
    )
    assert written["made_with"]["command"].startswith(f"ordcon train --config {own}")
    assert written["made_with"]["numpy"] == np.__version__
    again = ("train", "--config", tmp_path / "first" / "config.toml", "--out")
    assert cli.json(*again, tmp_path / "second") == first
    assert cli.json(*again, tmp_path / "first")["resumed_from_step"] == 25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batchsize = 3", "no setting --batchsize: did you mean --batch-size"),
        ("batch_size = 2.5", "--batch-size must be a valid integer"),
        ("batch_size = true", "--batch-size must be a number"),
        ("task: age", "not TOML"),
        ("seed = 1\n[split]\nseed = 2", "seed twice"),
    ],
)
def test_a_mistake_in_a_file_is_named(text, message, cli, tmp_path):
    (tmp_path / "own.toml").write_text(text)
    assert message in cli.error("train", "--config", tmp_path / "own.toml", "--out", tmp_path / "r")


def test_a_changed_default_or_a_new_setting_strands_no_run(embeddings, cli, tmp_path, monkeypatch):
    command = ("train", "--data", embeddings, *SMOKE, "--out", tmp_path)
    first = cli.json(*command)
    record = json.loads((tmp_path / "run.json").read_text())
    del record["config"]["mirror"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    (tmp_path / "result.json").unlink()
    monkeypatch.setattr(
        "ordcon_jax.training.presets._PRESETS", {"smoke": {"mirror": False}, "small": {}}
    )
    for words in (command, ("train", "--out", tmp_path)):
        assert cli.json(*words) == first | {"resumed_from_step": 25}


def test_the_help_shows_no_default_that_anything_overrides(cli, capsys):
    with pytest.raises(SystemExit):
        cli.text("train", "--help")
    entries = re.split(r"\n  --", capsys.readouterr().out)
    shown = {re.match(r"[\w-]*", one)[0].replace("-", "_") for one in entries if "Default:" in one}
    configs = [
        flat(resolve(make_config(preset, task=task), situation).config)
        for preset in ("smoke", "small", "paper")
        for task, situation in (
            ("identity", Situation()),
            ("age", Situation("embeddings")),
            ("ordered", Situation("table", 50, Label())),
        )
    ]
    varying = {name for name in configs[0] if len({config[name] for config in configs}) > 1}
    assert {"seed", "log_every"} <= shown
    assert "batch_size" in varying
    assert not shown & varying
