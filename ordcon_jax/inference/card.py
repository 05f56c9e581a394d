"""The model card that goes with a bundle or an export."""

import json

from age_datasets import Framing
from age_datasets.results import Json
from ordcon_jax.formatting import printable, quantity
from ordcon_jax.inference.model import Model
from ordcon_jax.labels import AGE, Label

_RESEARCH_ONLY = "research only; no right to redistribute the images"
_DATA_TERMS = {
    "fgnet": f"FG-NET: {_RESEARCH_ONLY}.",
    "morph": "MORPH II: the licence under which you obtained it.",
    "agedb": "AgeDB: non-commercial research only.",
    "cacd": f"CACD: {_RESEARCH_ONLY}.",
    "utkface": "UTKFace: non-commercial research only.",
    "synthetic": "Synthetic faces drawn by code: no terms, and no use on real faces.",
}
_OWN_DATA_TERMS = "Your own data: its terms, and the consent of any people in it."
_AGE_USE = (
    "It estimates **apparent age**. It is **no proof of age**: do not use it to decide access, "
    "rights or legal status."
)
_IDENTITY_USE = (
    "It scores how alike two faces are across age. A match is **no proof of identity**, and its "
    "embeddings are biometric data."
)


def data_terms(datasets: tuple[str, ...], framing: Framing | None) -> list[str]:
    terms = [_DATA_TERMS.get(dataset, _OWN_DATA_TERMS) for dataset in datasets]
    if framing and framing.landmarks == "68":
        terms.append("dlib's 68-point landmark model, which aligns its photos: no commercial use.")
    return terms


def model_card(model: Model) -> str:
    config, data, label = model.details.config, model.details.data, model.label
    name, rows = _as_text(label.name), "images" if model.framing else "rows"
    estimates = _AGE_USE if label == AGE else f"It estimates {name}, with an interval."
    title, use = {"ordered": (name, estimates), "identity": ("identity", _IDENTITY_USE)}[model.task]
    kind = "synthetic drawn faces" if data.synthetic else data.dataset
    protocol = model.details.measured.get("protocol")
    lines = [
        *_hub_header(model),
        f"# OrdCon {title} model ({_as_text(model.trunk.name)})",
        "",
        use,
        f"Expect larger errors on values, groups and kinds of {rows} that the training data lacks.",
        "",
        "## Data and protocol",
        "",
        f"Trained with the `{config['objective']}` objective on {data.training_rows:,} {rows} of "
        f"{kind}, with {name} from {data.label_min:.10g} to {data.label_max:.10g}"
        + (f", under fold {config['fold']} of the `{protocol}` protocol" if protocol else "")
        + (f", and on {data.extra_rows:,} from other sources" if data.extra_rows else "")
        + ". Its `details` hold every setting.",
        "",
        "## Measured error",
        "",
        *_calibration(model, rows),
        *_figures(model.details.measured, label, rows),
        "",
        "## Terms that it inherits",
        "",
        *(f"- {term}" for term in model.details.terms),
    ]
    return "\n".join(lines) + "\n"


def _hub_header(model: Model) -> list[str]:
    """What the Hugging Face hub lists it by. Its values are JSON, which is YAML too."""
    kind = "age-estimation" if model.label == AGE else "ordinal-regression"
    is_pretrained = model.details.config.get("weights") != "random"
    about = {
        "library_name": "ordcon-jax",
        "license": "other",  # the terms that it inherits
        "base_model": model.trunk.made_from if is_pretrained else None,
        "tags": ["ordcon", "face-recognition" if model.task == "identity" else kind],
    }
    return ["---", *(f"{key}: {json.dumps(one)}" for key, one in about.items() if one), "---", ""]


def _calibration(model: Model, rows: str) -> list[str]:
    if not (sample := model.details.calibrated_on):
        return []
    what = "threshold was" if model.task == "identity" else "intervals were"
    return [f"Its {what} fitted afterwards to {sample.rows:,} other {rows} ({sample.dataset}).", ""]


def _figures(measured: Json, label: Label, rows: str) -> list[str]:
    part = {
        "test": f"test {rows}",
        "validation": f"validation {rows}, which also chose and calibrated the model",
    }[measured["evaluated_on"]]
    sentences, note = [f"On {measured['images']:,} {part}."], measured.get("note", "")
    if (overlap := measured.get("overlap")) and (overlap["person"] or "split by" not in note):
        sentences.append(f"{overlap['person']:,} of them show a person seen in training.")
    if note:
        sentences.append(f"Note: {note}.")
    unit = f" {_as_text(label.unit)}" if label.unit else ""
    titles = {
        "mae": f"Mean absolute error in {_as_text(label.unit or label.name)}",
        "baseline_mae": "The same, always answering the training median",
        "cs5": f"Share within {label.tolerance}{unit}",
        "coverage": "Share inside the 90% interval",
        "interval_width": "Mean width of that interval",
        "rank1": "Rank-1 accuracy",
        "rank1_gap10": "Rank-1 accuracy, ten or more years apart",
        "eer": "Equal error rate",
    }
    return [
        " ".join(sentences),
        "",
        "| Measure | Value |",
        "|---|---|",
        *(
            f"| {title} | {quantity(measured[name])} |"
            for name, title in titles.items()
            if measured.get(name) is not None
        ),
    ]


def _as_text(name: str) -> str:
    """A column's title must not become markup."""
    return "".join(f"\\{mark}" if mark in "\\`*[]<>|&" else mark for mark in printable(name))
