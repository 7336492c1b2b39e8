"""The clauses that findings are made of. Each claims a difference only where its corrected test does."""

from collections.abc import Iterable

from recaudit.metrics import Contrast, Effect
from recaudit.report.blocks import Finding
from recaudit.report.text import sentence

ACCURACY = ("ndcg", "recall", "hit_rate", "precision")
_SPREAD = ("coverage", "gini", "entropy", "hhi")
EXPOSURE = (*_SPREAD, "provider_gini", "provider_coverage", "provider_entropy", "provider_hhi")
ASPECTS = {"accuracy": ACCURACY, "exposure": EXPOSURE}
"""The metrics that each aspect is judged by. A finding quotes the first that differs."""
_TASTE = ("mean_popularity", "year_shift", "intra_list_diversity")


def statistics_over(cluster: str) -> str:
    return (
        f"Intervals are 95%, over {cluster}s. Differences are paired by {cluster} where both sides have it, "
        "and their p-values are corrected by Holm's method over all the tests of their kind, shown or not, "
        "so that the chance of any false finding of one kind is at most 5%. An uncorrected interval can "
        "therefore exclude 0 while its difference is not marked."
    )


def detected(contrast: Contrast, metrics: Iterable[str]) -> Effect | None:
    """The first of `metrics` in which there is a difference."""
    return next((contrast[name] for name in metrics if name in contrast and contrast[name].significant), None)


def tested(contrast: Contrast) -> list[str]:
    """The aspects that there was enough to test."""
    testable = {name for name, effect in contrast.items() if effect.p_adjusted is not None}
    return [aspect for aspect, metrics in ASPECTS.items() if testable & set(metrics)]


def figures(effect: Effect) -> str:
    return "{} {} against {}".format(
        effect.metric.noun, *effect.metric.pair(effect.level_value, effect.against_value)
    )


def told(section: str, subject: str, other: str, effects: list[Effect], ending: str = "") -> Finding:
    """Such as `A was 12% more accurate than B`."""
    clauses = " and ".join(one.metric.difference(one.level_value, one.against_value) for one in effects)
    return Finding(
        section, f"{sentence(subject)} {clauses} than {other}{ending}", "; ".join(map(figures, effects))
    )


def compared(section: str, subject: str, other: str, contrast: Contrast) -> Finding | None:
    """How `subject` differs from `other` in accuracy and exposure, or else in taste; None if it does not."""
    found = {name: detected(contrast, metrics) for name, metrics in ASPECTS.items()}
    effects = list(filter(None, found.values())) or list(filter(None, [detected(contrast, _TASTE)]))
    if not effects:
        return None
    same = " or ".join(aspect for aspect in tested(contrast) if not found[aspect])
    return told(section, subject, other, effects, same and f", with no detectable difference in {same}")
