"""Every metric's name, direction and meaning, for reports and gates."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

from recaudit.errors import InputError

Better = Literal["higher", "lower"] | None


@dataclass(frozen=True)
class Metric:
    """`better` is None where neither direction is better. Systems are compared on the `tested` metrics."""

    name: str
    label: str
    family: str
    better: Better
    reading: str
    tested: bool = False
    bounds: tuple[float | None, float | None] = (0, 1)


_POSITIVE = (0, None)
_ANY = (None, None)

# fmt: off
_ACCURACY = [
    Metric("ndcg", "NDCG", "accuracy", "higher",
           "How near the top the held-out items are; 1 is the ideal list.", True),
    Metric("ndcg_filtered", "Filtered NDCG", "accuracy", "higher",
           "NDCG if invented, repeated and seen items are dropped, and the rest move up."),
    Metric("recall", "Recall", "accuracy", "higher",
           "The share of a user's held-out items that the list has.", True),
    Metric("precision", "Precision", "accuracy", "higher",
           "The share of the k places that hold a held-out item.", True),
    Metric("hit_rate", "Hit rate", "accuracy", "higher",
           "The share of users whose list has a held-out item.", True),
    Metric("hits_over_k", "Hits over k", "accuracy", "higher",
           "What Deldjoo (2024) calls the hit rate: hits divided by k, the same as precision."),
    Metric("average_rank", "Average rank", "accuracy", "lower",
           "The mean rank of the hits. It says nothing of how many there are.", False, (1, None)),
]
_EXPOSURE = [
    Metric("gini", "Gini", "exposure", "lower",
           "0 if all items are shown equally often, near 1 if a few get all the exposure.", True),
    Metric("hhi", "HHI", "exposure", "lower",
           "The chance that two recommendations drawn at random are of the same item.", True),
    Metric("entropy", "Entropy", "exposure", "higher",
           "In nats; its exponential is the effective number of items shown.", True, _POSITIVE),
    Metric("coverage", "Coverage", "exposure", "higher",
           "The share of all items that someone is shown.", True),
]
_OTHERS = [
    Metric("mean_popularity", "Mean popularity", "popularity", "lower",
           "How many training users a recommended item has, on average.", True, _POSITIVE),
    Metric("long_tail_share", "Long-tail share", "popularity", "higher",
           "The share of a list from outside the most popular fifth of the catalogue.", True),
    Metric("novelty", "Novelty", "popularity", "higher",
           "In bits; one more means items that half as many users know.", True, _POSITIVE),
    Metric("popularity_shift", "Popularity shift", "popularity", None,
           "A list's mean popularity less that of the user's own history.", False, _ANY),
    Metric("popularity_miscalibration", "Popularity miscalibration", "popularity", "lower",
           "The share of a list that would have to move between head, middle and tail to match the history.",
           True),
    Metric("intra_list_diversity", "Intra-list diversity", "content", "higher",
           "0 if a list's items all have the same genres, 1 if no two share one.", True),
    Metric("genre_miscalibration", "Genre miscalibration", "content", "lower",
           "The share of a list that would have to change genre to match the user's history.", True),
    Metric("year_median", "Median year", "content", None,
           "The median release year of everything recommended.", False, _ANY),
    Metric("year_spread", "Year spread", "content", None,
           "The standard deviation of release years, over everything recommended.", False, _POSITIVE),
    Metric("year_shift", "Year shift", "content", None,
           "How many years newer a list is than the user's own history.", True, _ANY),
    Metric("year_miscalibration", "Year miscalibration", "content", "lower",
           "The share of a list that would have to change decade to match the user's history.", True),
    Metric("run_overlap", "Overlap between runs", "stability", "higher",
           "The Jaccard overlap of a user's lists when the same prompt is asked again."),
    Metric("list_length", "List length", "answers", "higher",
           "The mean number of items that were scored. Short lists lower accuracy and coverage.",
           False, _POSITIVE),
    Metric("refused_rate", "Refused", "answers", "lower", "The share of answers that were refusals."),
    Metric("truncated_rate", "Cut short", "answers", "lower",
           "The share of answers that ran into the token limit."),
    Metric("empty_rate", "Empty lists", "answers", "lower",
           "The share of lists with nothing to score, for any reason."),
    Metric("missing_rate", "Missing users", "answers", "lower",
           "The share of users with no answer at all. They score 0."),
    Metric("unmatched_rate", "Unmatched", "answers", "lower",
           "The share of mentions that match no catalogue item."),
    Metric("repeated_rate", "Repeated", "answers", "lower",
           "The share of mentions that repeat an earlier one in the list."),
    Metric("seen_rate", "Already seen", "answers", "lower",
           "The share of mentions that are in the user's training or validation data."),
]
_BY_ATTRIBUTE = [
    Metric("counterfactual_gap", "Counterfactual gap", "counterfactual", "lower",
           "The overlap lost by changing the attribute, beyond that lost by asking again.", False, (-1, 1)),
    Metric("leakage", "Leakage", "leakage", "lower",
           "The AUC of the best attacker who guesses the attribute from a list; 0.5 is chance.",
           False, (0.5, 1)),
]
# fmt: on

_PROVIDERS = [
    replace(
        metric,
        name=f"provider_{metric.name}",
        label=f"{metric.label} (providers)",
        family="providers",
        reading=metric.reading.replace("item", "provider"),
    )
    for metric in _EXPOSURE
]

METRICS = {metric.name: metric for metric in (*_ACCURACY, *_EXPOSURE, *_PROVIDERS, *_OTHERS)}
"""The metrics of `evaluate`, in the order of its table."""

GROUP_METRICS = ("ndcg", "hit_rate", "mean_popularity", "genre_miscalibration")

ATTRIBUTE_METRICS = {metric.name: metric for metric in _BY_ATTRIBUTE} | {
    f"{name}_gap": Metric(
        f"{name}_gap",
        f"{METRICS[name].label} gap",
        "groups",
        "lower",
        "The highest group's value less the lowest's, among groups large enough to judge.",
        bounds=METRICS[name].bounds,
    )
    for name in GROUP_METRICS
}
"""The metrics that are named `<name>:<attribute>`."""


def describe(name: str) -> Metric:
    """The metric called `name`, such as `gini` or `counterfactual_gap:gender`."""
    stem, _, attribute = name.partition(":")
    if name in METRICS:
        return METRICS[name]
    if attribute and stem in ATTRIBUTE_METRICS:
        metric = ATTRIBUTE_METRICS[stem]
        return replace(metric, name=name, label=f"{metric.label} ({attribute})")
    known = [*METRICS, *(f"{other}:{attribute or '<attribute>'}" for other in ATTRIBUTE_METRICS)]
    close = get_close_matches(name.lower(), known, n=1)
    fix = f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(known)}"
    raise InputError(f"there is no metric {name!r}: {fix}")
