"""The measures that a page shows, in words."""

from ordcon_jax.report.subjects import Subject

_OF_ORDERED = {
    "MAE": "The mean absolute error, in the label's own unit.",
    "Training median": "The MAE of always answering the training labels' median.",
    "CS@k, or cumulative score": "The share of estimates within k of the truth.",
    "Bias": "The mean of the estimate less the truth.",
    "Coverage": "The share of true labels inside their 90% interval.",
    "Width": "The mean distance between that interval's ends.",
    "Div": "The mean cosine between the direction from a lower to a higher label's features and "
    "the overall one. It is 1 where they lie in order on a line.",
}
_OF_RECOGNITION = {
    "Rank-k": "The share of probes whose own person is among the k best matches. The CMC shows it "
    "for each k.",
    "ROC": "The share of true pairs accepted, against that of false ones, as the threshold moves.",
    "EER": "The equal error rate: where as many true pairs are refused as false ones accepted.",
}
_OF_IDENTITY = {
    "Untouched, whitened": "The frozen trunk's own features, and those after scaling down the "
    "directions in which one training person's photos vary.",
    "Age probe MAE": "The error of a linear guess at age from the identity features. The higher, "
    "the less age is left in them.",
}
_OF_ALL = {
    "95% interval": "How far a figure could move with other test people. It leaves out the luck "
    "of training.",
}
_BY_TASK = {
    "ordered": _OF_ORDERED | _OF_ALL,
    "identity": _OF_RECOGNITION | _OF_IDENTITY | _OF_ALL,
    "ifp": _OF_RECOGNITION | _OF_ALL,
}


def definitions(subjects: list[Subject]) -> dict[str, str]:
    found: dict[str, str] = {}
    for subject in subjects:
        task = subject.task
        if task == "experiment":
            task = "ordered" if "mae" in subject.result["arms"][0] else "identity"
            found["Std over seeds"] = "How much a figure varies when training is repeated."
        found |= _BY_TASK.get(task, {})
    return found
