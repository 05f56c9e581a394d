"""CMC, ROC and accuracy by age gap, for identity models and IFP."""

from collections.abc import Iterator
from typing import NamedTuple

from age_datasets.metrics.recognition import cmc, error_rates, rank_accuracy
from ordcon_jax.evaluation.identity_scores import AGE_GAPS, BASELINES
from ordcon_jax.formatting import percent
from ordcon_jax.report.charts import drawing
from ordcon_jax.report.panels import Panel, Section
from ordcon_jax.report.subjects import Subject


class _Matcher(NamedTuple):
    """A model or one of its baselines. `by_gap` is rank-1 by the label of a gap."""

    name: str
    style: dict[str, str]
    cmc: list[float | None]
    by_gap: dict[str, float | None]
    roc: list[tuple[float, float]]
    eer: float | None


def recognition_sections(subjects: list[Subject]) -> Iterator[Section]:
    kinds = {
        "identity": (
            "Identity",
            "At each age gap, the person's photos from fewer years away are removed first.",
            "Years apart, at least",
            _identity_matchers,
        ),
        "ifp": (
            "Individualized Face Pairing",
            "Probes are grouped by their mean distance in years from the person's other photos.",
            "Mean years apart",
            _ifp_matchers,
        ),
    }
    for task, (title, explanation, gap_label, matchers_of) in kinds.items():
        own = [subject for subject in subjects if subject.task == task]
        matchers = [m for place, one in enumerate(own) for m in matchers_of(one, f"C{place}")]
        if matchers:
            panels = [_summary(matchers), _cmc(matchers), _roc(matchers)]
            if any(rate is not None for m in matchers for rate in m.by_gap.values()):
                panels.append(_by_gap(matchers, gap_label))
            yield Section(title, explanation, panels)


def _identity_matchers(subject: Subject, colour: str) -> Iterator[_Matcher]:
    scores = subject.finished.scores if subject.finished else {}
    for name, line in zip(("model", *BASELINES), ("-", ":", "--"), strict=True):
        if f"{name}.gap0" in scores:
            verified = error_rates(scores[f"{name}.genuine"], scores[f"{name}.impostor"])
            yield _Matcher(
                subject.name if name == "model" else f"{subject.name}, {name}",
                {"color": colour, "linestyle": line},
                cmc(scores[f"{name}.gap0"]),
                {str(gap): rank_accuracy(scores[f"{name}.gap{gap}"]) for gap in AGE_GAPS},
                verified.roc,
                verified.eer,
            )


def _ifp_matchers(subject: Subject, colour: str) -> Iterator[_Matcher]:
    result = subject.result
    for prefix, suffix, line in (("", "", "-"), ("nearest_neighbour_", ", nearest neighbour", ":")):
        yield _Matcher(
            subject.name + suffix,
            {"color": colour, "linestyle": line},
            result[f"{prefix}cmc"],
            {band["years"]: band[f"{prefix}rank1"] for band in result["by_mean_age_gap"]},
            result.get(f"{prefix}roc", []),
            result.get(f"{prefix}eer"),
        )


def _summary(matchers: list[_Matcher]) -> Panel:
    rows = [
        (
            matcher.name,
            *(percent(matcher.cmc[rank - 1]) for rank in (1, 5, 10)),
            percent(matcher.eer),
        )
        for matcher in matchers
    ]
    return Panel("", table=[("", "Rank-1", "Rank-5", "Rank-10", "EER"), *rows], wide=True)


def _cmc(matchers: list[_Matcher]) -> Panel:
    ranks = range(1, len(matchers[0].cmc) + 1)
    with drawing(xlabel="Rank", ylabel="Probes matched", xticks=[1, *ranks[4::5]]) as chart:
        for matcher in matchers:
            chart.line(ranks, matcher.cmc, matcher.name, **matcher.style)
        chart.in_percent()
    return Panel("CMC", chart.uri)


def _roc(matchers: list[_Matcher]) -> Panel:
    with drawing(xlabel="False accepts", ylabel="True accepts") as chart:
        for matcher in matchers:
            if matcher.roc:
                false_accepts, true_accepts = zip(*matcher.roc, strict=True)
                chart.line(false_accepts, true_accepts, matcher.name, **matcher.style)
        chart.axes.set_xscale("log")
        chart.axes.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
        chart.axes.tick_params(which="minor", labelbottom=False)
        chart.in_percent()
    return Panel("ROC", chart.uri)


def _by_gap(matchers: list[_Matcher], gap_label: str) -> Panel:
    with drawing(xlabel=gap_label, ylabel="Rank-1") as chart:
        for matcher in matchers:
            gaps, rates = zip(*matcher.by_gap.items(), strict=True)
            chart.line(gaps, rates, matcher.name, marker="o", **matcher.style)
        chart.in_percent()
    return Panel("Accuracy by age gap", chart.uri)
