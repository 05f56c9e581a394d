"""The model card that goes with a bundle."""

from typing import Any

from ordcon_jax.inference.model import Model

_RESEARCH_ONLY = "research only; no right to redistribute the images"
_DATA_TERMS = {
    "fgnet": f"FG-NET: {_RESEARCH_ONLY}.",
    "morph": "MORPH II: the licence under which you obtained it.",
    "agedb": "AgeDB: non-commercial research only.",
    "cacd": f"CACD: {_RESEARCH_ONLY}.",
    "utkface": "UTKFace: non-commercial research only.",
    "synthetic": "Synthetic faces drawn by code: no terms, and no use on real faces.",
}
_OWN_DATA_TERMS = "Your own data: its terms, and the consent of the people in it."
_FIGURES = {
    "mae": "Mean absolute error, years",
    "baseline_mae": "The same, always answering the training median",
    "cs5": "Share within five years",
    "coverage": "Share inside the 90% interval",
    "interval_width": "Mean width of that interval, years",
    "rank1": "Rank-1 accuracy",
    "rank1_gap10": "Rank-1 accuracy, ten or more years apart",
    "eer": "Equal error rate",
}
_AGE_USE = (
    "It estimates **apparent age** from a face. It is **no proof of age**: do not use it to decide "
    "access, rights or legal status."
)
_IDENTITY_USE = (
    "It scores how alike two faces are across age. A match is **no proof of identity**, and its "
    "embeddings are biometric data."
)


def terms_of(dataset: str, landmarks: str, backbone: str, imagenet: bool) -> list[str]:
    """The terms that a model inherits from what it was made with."""
    terms = [_DATA_TERMS.get(dataset, _OWN_DATA_TERMS)]
    if landmarks == "68" and backbone != "embeddings":
        terms.append("dlib's 68-point landmark model, which aligns its photos: no commercial use.")
    if backbone == "dlib":
        terms.append("dlib's face descriptor: public domain.")
    if imagenet:
        terms.append("timm's weights: Apache 2.0, trained on ImageNet, which is for research only.")
    return terms


def model_card(model: Model) -> str:
    details = model.details
    config, data, measured = details["config"], details["data"], details["measured"]
    kind = "synthetic drawn faces" if data["synthetic"] else data["dataset"]
    lines = [
        f"# OrdCon {config['task']} model ({config['backbone']})",
        "",
        _AGE_USE if model.readout else _IDENTITY_USE,
        "Expect larger errors on ages, groups and kinds of photo that the training data lacks.",
        "",
        "## Data and protocol",
        "",
        f"Trained with the `{config['objective']}` objective on {data['training_images']:,} images "
        f"of {kind}, aged {data['age_min']:g} to {data['age_max']:g}, under fold {config['fold']} "
        f"of the `{config['protocol']}` protocol. `model.json` holds every setting.",
        "",
        "## Measured error",
        "",
        *_figures(measured),
        "",
        "## Terms that it inherits",
        "",
        *(f"- {term}" for term in details["terms"]),
    ]
    return "\n".join(lines) + "\n"


def _figures(measured: dict[str, Any]) -> list[str]:
    part = {
        "test": "test images",
        "validation": "validation images, which also chose and calibrated the model",
    }[measured["evaluated_on"]]
    seen = measured["overlap"]["person"]
    sentences, note = [f"On {measured['images']:,} {part}."], measured.get("note", "")
    if seen or "split by image" not in note:
        sentences.append(f"{seen:,} of them show a person seen in training.")
    if note:
        sentences.append(f"Note: {note}.")
    return [
        " ".join(sentences),
        "",
        "| Measure | Value |",
        "|---|---|",
        *(
            f"| {title} | {measured[name]:.3f} |"
            for name, title in _FIGURES.items()
            if measured.get(name) is not None
        ),
    ]
