import base64
import json
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import age_datasets
import ordcon_jax
from support import contents, made_up_table

pytestmark = pytest.mark.usefixtures("one_device")

SMOKE = ("--preset", "smoke", "--finetune-steps", 0)
ODD = "_<script>$x^$ & 李</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def pictures(self, kind):
        start = f"data:image/{kind};base64,"
        return [
            base64.b64decode(s.removeprefix(start)) for s in self.sources if s.startswith(start)
        ]

    def chart_texts(self):
        charts = map(ElementTree.fromstring, self.pictures("svg+xml"))
        return [text for chart in charts for text in chart.itertext()]

    def row(self, name, cells):
        place = self.texts.index(name)
        return self.texts[place + 1 : place + 1 + cells]


@pytest.fixture
def table(drawn, tmp_path):
    """The drawn faces under odd names, with a gender for two thirds of the people."""
    rows = ["file,age,person,gender"]
    for photo in sorted((drawn / "images").iterdir()):
        person, age = map(int, re.findall(r"\d+", photo.name))
        rows.append(f"{photo},{age},{ODD}{person:02},{(ODD, 'f', '')[person % 3]}")
    (tmp_path / "faces.csv").write_text("\n".join(rows))
    return tmp_path / "faces.csv"


def test_an_age_report_is_whole_faceless_and_right(table, cli, tmp_path):
    run, out = tmp_path / "<b>run", tmp_path / "page.html"
    result = cli.json("train", "--data", table, "--landmarks", "none", "--out", run, *SMOKE)
    before = contents(run)
    cli.text("report", run, "--out", out)
    page = Page(out)
    assert contents(run) == before
    assert not page.tags & {"script", "link", "b", "iframe"}
    assert all(source.startswith(("data:", "#")) for source in page.sources)
    assert str(tmp_path) not in out.read_text()
    assert not page.pictures("jpeg")
    assert {"<b>run", f"{result['mae']:.2f}", "Training", "The 90% interval", "Div"} <= set(
        page.texts
    )
    assert page.texts.index(f"{result['mae']:.2f} years") < page.texts.index("Age estimation")
    steps = [text.partition(":")[0] for text in page.texts if text.startswith("Step ")]
    assert steps == ["Step 0", "Step 2", "Step 6", "Step 20"]
    assert "Proxies" in page.chart_texts()
    assert any(text.startswith(ODD) for text in page.chart_texts())

    scores = np.load(run / "scores.npz")
    genders = age_datasets.load(table, landmarks="none").genders[scores["rows"]]
    errors = np.abs(scores["age"] - scores["truth"])
    twenties = (scores["truth"] >= 20) & (scores["truth"] < 30)
    for name, members in {"(no label)": genders == "", "20-29": twenties}.items():
        count, mae = page.row(name, 2)
        assert (count, mae.split()[0]) == (str(members.sum()), f"{errors[members].mean():.2f}")

    cli.text("report", run, "--out", out, "--faces")
    assert Page(out).pictures("jpeg")

    moved = shutil.move(table, tmp_path / "moved.csv")
    cli.text("report", run, "--out", out)
    assert "<b>run: held-out rows" not in Page(out).texts
    assert any("--data" in text for text in Page(out).texts)
    cli.text("report", run, "--out", out, "--data", moved)
    assert "<b>run: held-out rows" in Page(out).texts

    (run / "scores.npz").unlink()
    assert "scores.npz is missing" in cli.error("report", run, "--out", out)


def test_identity_ifp_and_stored_runs_share_a_page(embeddings, drawn, stored, cli, tmp_path):
    who = cli.json(
        "crossval", "--data", embeddings, "--task", "identity", "--out", tmp_path / "who", *SMOKE
    )
    method = ("--features", "raw", "--statistics", "min", "--gamma", 0.01)
    ifp = cli.json("ifp", "--data", drawn, *method, "--out", tmp_path / "ifp.npz")
    (tmp_path / "ifp.json").write_text(json.dumps(ifp), encoding="utf-16")  # as PowerShell saves
    bands = ifp["by_mean_age_gap"]
    assert sum(band["probes"] * (band["rank1"] or 0) for band in bands) == pytest.approx(
        90 * ifp["rank1"]
    )

    for name in ("age-run", "unfinished-run"):
        shutil.copytree(stored / "format-1" / name, tmp_path / name)
    names = ("who", "ifp.npz", "ifp.json", "age-run", "unfinished-run")
    cli.text("report", *(tmp_path / name for name in names), "--out", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert page.texts.count("CMC") == page.texts.count("ROC") - 1 == 2  # one is its definition
    assert page.texts.count("Accuracy by age gap") == 2
    assert page.row("who, whitened", 1) == [f"{who['baselines']['whitened']['rank1']:.1%}"]
    assert page.texts.count(f"{ifp['eer']:.1%}") >= 2
    assert "Not finished: only its losses are shown." in page.texts
    assert any("synthetic drawn faces" in text for text in page.texts)


def test_runs_of_fit_follow_their_label_and_show_what_differs(cli, tmp_path):
    label, (columns, prices) = ordcon_jax.Label("price", "euros"), made_up_table(300)
    for name, seed in (("a", 0), ("b", 1)):
        config = ordcon_jax.make_config("smoke", finetune_steps=0, seed=seed)
        ordcon_jax.fit(columns, prices, config=config, out=tmp_path / name, label=label)
    scores = dict(np.load(tmp_path / "b/scores.npz"))
    scores["low"] = scores["high"] = scores["age"]
    np.savez(tmp_path / "b/scores.npz", **scores)
    result = json.loads((tmp_path / "b/result.json").read_text())
    (tmp_path / "b/result.json").write_text(
        json.dumps(result | {"coverage": 0, "interval_width": 0})
    )

    cli.text("report", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    text = " ".join(page.texts)
    assert {"MAE of price", "Price feature space"} <= set(page.texts)
    assert page.row("MAE of price", 1)[0].endswith(" euros")
    assert not re.search(r"\b(age|years)\b", text, re.IGNORECASE)
    assert page.row("seed", 2) == ["0", "1"]
    assert "the scored rows differ" in text
    assert "the 90% interval covers only 0.0%" in text
    assert "also chose and calibrated the model" in text


def test_an_experiment_leads_with_what_can_be_told_apart(embeddings, cli, tmp_path):
    options = ("--data", embeddings, "--out", tmp_path, "--fold", 0, *SMOKE)
    result = cli.json("experiment", "pretrain-steps", *options, "--values", 20, 1)
    for arm, gap in zip(result["arms"][1:] * 3, ((-2, -1), (-1, 1), (1, 2)), strict=True):
        ends = dict(zip(("mean", "low", "high"), (0, *gap), strict=True))
        result["arms"].append(arm | {"name": f"{gap}", "mae": arm["mae"] | {"less_first": ends}})
    del result["arms"][1]
    (tmp_path / "made-up.json").write_text(json.dumps(result))
    out = ("--out", tmp_path / "page.html")
    cli.text("report", tmp_path / "pretrain-steps", tmp_path / "made-up.json", *out)
    page = Page(tmp_path / "page.html")
    assert page.row("pretrain_steps", 2) == ["20", "1"]
    verdicts = {"Better: (-2, -1)", "Not told apart from it: (-1, 1)", "Worse: (1, 2)"}
    assert verdicts <= set(page.texts)
    (tmp_path / "made-up.json").write_text(json.dumps(result | {"arms": [{}]}))
    assert "made-up.json" in cli.error("report", tmp_path / "made-up.json", *out)


def test_mistakes_get_one_line_and_cost_nothing(stored, cli, tmp_path):
    run, notes = stored / "format-1/unfinished-run", tmp_path / "notes.html"
    notes.write_text("mine")
    assert "is not a report" in cli.error("report", run, "--out", notes)
    assert "is not a report" in cli.error("report", run, "--out", tmp_path)
    out = ("--out", tmp_path / "page.html")
    assert "required: runs" in cli.error("report", *out)
    assert "does not exist" in cli.error("report", tmp_path / "missing", *out)
    assert "holds no run" in cli.error("report", stored / "format-1/identity-bundle", *out)
    assert "holds no result" in cli.error("report", run / "run.json", *out)
    assert "holds no result" in cli.error("report", stored / "format-1/ifp-matcher.npz", *out)
    assert contents(tmp_path) == {notes: b"mine"}
