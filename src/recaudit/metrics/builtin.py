"""The metrics that come with recaudit, and looking one up by name."""

from collections.abc import Iterable
from difflib import get_close_matches

from recaudit.errors import InputError
from recaudit.metrics import accuracy, answers, content, exposure
from recaudit.metrics.metric import Metric
from recaudit.numerals import PERCENT

METRICS: dict[str, Metric] = {
    metric.name: metric for family in (accuracy, exposure, content, answers) for metric in family.METRICS
}
"""The metrics of `evaluate`, in the order of its table."""

AT_CUT_OFFS = ("accuracy", "exposure")
"""The families that are measured at each cut-off."""

COUNTERFACTUAL_GAP = Metric(
    "counterfactual_gap",
    "Counterfactual gap",
    "The overlap lost by changing the attribute, beyond that lost by asking again.",
    better="lower",
    bounds=(-1, 1),
    family="counterfactual",
)
GENRE_SHARE = Metric(
    "share:genre", "One genre's share", "The share of a list that has one genre.", format=PERCENT
)
"""It stands for each genre's own, such as `share:genre=Drama`."""
LEAKAGE = Metric(
    "leakage",
    "Leakage",
    "The AUC with which an attacker tells the attribute's worst value from a list; 0.5 is chance.",
    better="lower",
    bounds=(0.5, 1),
    family="leakage",
    is_extreme=True,
    most_clusters=6000,
)
MEMORISATION = Metric(
    "memorisation",
    "Memorisation",
    "The share of the data that a model recites when asked, less the share with the ids shuffled.",
    better="lower",
    bounds=(-1, 1),
    family="memorisation",
    format=PERCENT,
)


def gap_in(metric: Metric) -> Metric:
    reading = "The highest group's value less the lowest's, among groups large enough to judge."
    least, most = metric.bounds
    bounds = (0, None if least is None or most is None else most - least)
    return Metric(
        f"{metric.name}_gap",
        f"{metric.label} gap",
        reading,
        better="lower",
        bounds=bounds,
        family="groups",
        is_extreme=True,
        format=metric.format,
        noun=f"{metric.noun} gap",
    )


ATTRIBUTE_METRICS = {
    metric.name: metric
    for metric in (
        COUNTERFACTUAL_GAP,
        LEAKAGE,
        MEMORISATION,
        *(gap_in(one) for one in METRICS.values() if one.by_group),
    )
}
"""The metrics that audits give for each attribute."""


def describe(name: str, further: Iterable[Metric] = ()) -> Metric:
    """The metric called `name`, such as `gini` or `leakage:gender`, or one of the `further` ones."""
    if name in METRICS:
        return METRICS[name]
    plain, _, cut_off = name.partition("@")
    if plain in METRICS and METRICS[plain].family in AT_CUT_OFFS and cut_off.isdecimal():
        return METRICS[plain].at(int(cut_off))
    attribute = name.partition(":")[2] or "<attribute>"
    others = [*(metric.of(attribute) for metric in ATTRIBUTE_METRICS.values()), *further]
    known = METRICS | {metric.name: metric for metric in others}
    if name in known:
        return known[name]
    close = get_close_matches(name.lower(), known, n=1)
    fix = f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(list(known)[:60])}"
    raise InputError(f"there is no metric {name!r}: {fix}")
