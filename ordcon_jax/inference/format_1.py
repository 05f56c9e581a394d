"""Reading the bundles of format 1, all of which were about age."""

import numpy as np

from age_datasets import Framing
from age_datasets.errors import require
from age_datasets.results import Json, as_json
from age_datasets.storage.formats import Arrays
from ordcon_jax.labels import AGE
from ordcon_jax.models.heads import LINEAR_UNIT, middle


def bundle_from_format_1(saved: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Format 1 has no checksum, so all that its description states twice is compared."""
    plan, details, framing = saved["architecture"], saved["details"], saved["preprocessing"]
    config, data, size = details["config"], details["data"], plan["input_size"]
    takes_pixels = plan["backbone"] not in ("dlib", "embeddings")
    task = {"age": "ordered", "identity": "identity"}[config["task"]]
    require(Framing(**framing) == Framing(landmarks=framing["landmarks"]) and "init_from" in config)
    require(plan["backbone"] == config["backbone"])
    require(not takes_pixels or size == config["image_size"])
    side = framing["size"]
    description = {
        "task": task,
        "label": as_json(AGE),
        "architecture": {
            "backbone": plan["backbone"],
            "input_shape": [size, size, 3] if takes_pixels else [size],
            "takes_pixels": takes_pixels,
            "ordered_width": plan["age_width"],
            "identity_width": plan["identity_width"],
            "adapter_width": plan["adapter_width"],
        },
        "intake": {
            "shape": [side, side, 3] if takes_pixels else [size],
            "dtype": "uint8" if takes_pixels else "float32",
        },
        "preprocessing": None if plan["backbone"] == "embeddings" else framing,
        "threshold": saved["threshold"],
        "details": details
        | {
            "data": data
            | {
                "training_rows": data["training_images"],
                "label_min": data["age_min"],
                "label_max": data["age_max"],
                "label_median": float(details["training_median_age"])
                if task == "ordered"
                else None,
            }
        },
        "lineage": saved.get("lineage"),
        "unsealed": True,
    }
    arrays = {name.replace("/params/age/", "/params/ordered/"): a for name, a in arrays.items()}
    if task == "identity":
        return description, arrays
    estimator = {
        "head": saved["readout"],
        "scale": {},
        "power": saved["intervals"]["power"],
        "origin": 0.0,
        "only_coverage": 0.9,
    }
    factors = {"interval_factors": np.array([saved["intervals"]["factor"]], np.float64)}
    return description | {"estimator": estimator}, arrays | factors | _head(
        saved["readout"], arrays
    )


def _head(kind: str, arrays: Arrays) -> Arrays:
    centre, kernel, bias, ages = (
        arrays[f"readout/{name}"] for name in ("centre", "kernel", "bias", "ages")
    )
    require(kernel.shape[1] == {"linear": 1, "ranks": len(ages) - 1}.get(kind, len(ages)))
    if kind == "linear":  # its score was the age itself
        kernel, bias = kernel / LINEAR_UNIT, (bias - middle(ages)) / LINEAR_UNIT
    return {
        "label_values": ages,
        "head/constants/standardise/centre": centre,
        "head/constants/standardise/scale": np.ones((), np.float32),
        "head/params/dense/kernel": kernel,
        "head/params/dense/bias": bias[0],
    }
