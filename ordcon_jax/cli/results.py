"""The scores of `train`, `eval` and `crossval`, for people."""

from collections.abc import Iterator

from age_datasets.results import Json
from ordcon_jax.cli.output import table
from ordcon_jax.formatting import caveats, heading, number, percent, quantity


def result_lines(result: Json) -> Iterator[str]:
    yield heading(result)
    if "objective" in result:
        yield f"Trunk {result['backbone']}, objective {result['objective']}"
    yield from {"identity": _identity, "pairs": _pairs}.get(result["task"], _estimates)(result)
    for name, mean in result.get("mean_over_folds", {}).items():
        style = quantity if name.endswith("mae") else percent
        spread = style(result["std_over_folds"].get(name))
        yield f"{name}, mean over {len(result['folds'])} folds: {style(mean)} (std {spread})"
    yield from caveats(result)


def _estimates(result: Json) -> list[str]:
    def sized(key: str) -> str:
        return f"{quantity(result[key])} {result['unit']}".rstrip()

    width = (
        "without ends" if result["interval_width"] is None else f"{sized('interval_width')} wide"
    )
    within = (
        [(f"CS@{result['tolerance']:g}", percent(result["cs5"]))] if result["tolerance"] else []
    )
    return table(
        [
            (f"MAE of {result['label']}", sized("mae")),
            ("MAE of the training median", sized("baseline_mae")),
            *within,
            ("Div", number(result["div"])),
            ("Inside the 90% interval", f"{percent(result['coverage'])}, {width}"),
        ]
    )


def _identity(result: Json) -> Iterator[str]:
    rows = [("", "rank-1", "10+ years apart", "EER", "age probe MAE")]
    for name, figures in {"trained": result, **result["baselines"]}.items():
        rates = (percent(figures[key]) for key in ("rank1", "rank1_gap10", "eer"))
        rows.append((name, *rates, number(figures["age_probe_mae"])))  # type: ignore[arg-type]
    yield from table(rows)
    gaps = (
        f"{gap['years']}+: {percent(gap['rank1'])} of {gap['probes']}"
        for gap in result["by_age_gap"]
    )
    yield f"Rank-1 by years apart: {', '.join(gaps)}"
    yield from _accept_rates(result)
    yield (
        f"At the threshold: TAR {percent(result['tar_at_threshold'])}, "
        f"FAR {percent(result['far_at_threshold'])}"
    )
    yield (
        f"Align: {number(result['align'])} on augmented views, "
        f"{number(result['align_photos'])} on photos"
    )
    if megaface := result.get("megaface"):
        yield (
            f"MegaFace protocol: rank-1 {percent(megaface['rank1'])} of {megaface['pairs']:,} "
            f"pairs against {megaface['distractors']:,} distractors; "
            f"{megaface['skipped']:,} left out"
        )


def _pairs(result: Json) -> Iterator[str]:
    yield (
        f"Accuracy {percent(result['pair_accuracy'])} (std "
        f"{percent(result['pair_accuracy_std'])}) on "
        f"{result['pairs']:,} pairs; {result['missing_pairs']:,} more lack an image. "
        f"EER {percent(result['eer'])}"
    )
    yield from _accept_rates(result)


def _accept_rates(result: Json) -> Iterator[str]:
    if rates := result["tar_at_far"]:
        yield "TAR: " + ", ".join(f"{percent(tar)} at FAR {far}" for far, tar in rates.items())
