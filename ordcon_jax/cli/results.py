"""The scores of `train`, `eval` and `crossval`, for people."""

from collections.abc import Iterator

from ordcon_jax.cli.output import table
from ordcon_jax.formatting import Result, caveats, heading, number, percent


def result_lines(result: Result) -> Iterator[str]:
    yield heading(result)
    yield from {"age": _age, "identity": _identity, "pairs": _pairs}[result["task"]](result)
    for name, mean in result.get("mean_over_folds", {}).items():
        style = number if name.endswith("mae") else percent
        spread = style(result["std_over_folds"].get(name))
        yield f"{name}, mean over {len(result['folds'])} folds: {style(mean)} (std {spread})"
    yield from caveats(result)


def _age(result: Result) -> list[str]:
    covered = f"{percent(result['coverage'])}, {result['interval_width']:.1f} years wide"
    return table(
        [
            ("MAE", f"{result['mae']:.2f} years"),
            ("MAE of the training median", f"{result['baseline_mae']:.2f} years"),
            ("CS@5", percent(result["cs5"])),
            ("Div", number(result["div"])),
            ("Inside the 90% interval", covered),
        ]
    )


def _identity(result: Result) -> Iterator[str]:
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


def _pairs(result: Result) -> Iterator[str]:
    yield (
        f"Accuracy {percent(result['pair_accuracy'])} (std "
        f"{percent(result['pair_accuracy_std'])}) on "
        f"{result['pairs']:,} pairs; {result['missing_pairs']:,} more lack an image. "
        f"EER {percent(result['eer'])}"
    )
    yield from _accept_rates(result)


def _accept_rates(result: Result) -> Iterator[str]:
    if rates := result["tar_at_far"]:
        yield "TAR: " + ", ".join(f"{percent(tar)} at FAR {far}" for far, tar in rates.items())
