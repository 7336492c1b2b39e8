"""The clauses that findings are made of. Each claims a difference only where its corrected test does."""

from collections.abc import Mapping, Sequence

from scipy import special

from recaudit.metrics import describe
from recaudit.report.audit import Row
from recaudit.report.numbers import known, pair, relative

ACCURACY = ("ndcg", "recall", "hit_rate", "precision")
EXPOSURE = ("coverage", "gini", "entropy", "hhi")
_ALPHA = 0.05
_SHORTER = 0.9

Contrast = Mapping[str, Row]
"""By metric: `value`, `reference_value`, `difference` and `significant`."""


def detected(contrast: Contrast, metrics: Sequence[str]) -> Row | None:
    """The first of `metrics` in which there is a difference."""
    return next(
        (contrast[name] for name in metrics if name in contrast and contrast[name]["significant"]), None
    )


def name_of(metric: str) -> str:
    """A metric's label as it is written within a sentence."""
    label = describe(metric).label
    return label if label.startswith(("NDCG", "Gini", "HHI")) else label[0].lower() + label[1:]


def figures(row: Row) -> str:
    value, reference = pair(describe(row["metric"]), row["value"], row["reference_value"])
    return f"{name_of(row['metric'])} {value} against {reference}"


def accuracy_clause(contrast: Contrast) -> str | None:
    """Such as `was 12% less accurate (NDCG 0.088 against 0.100)`."""
    row = detected(contrast, ACCURACY)
    return row and f"was {relative(row['value'], row['reference_value'])} accurate ({figures(row)})"


def exposure_clause(contrast: Contrast) -> str | None:
    """Such as `showed 12% more of the catalogue (coverage 5.6% against 5.0%)`."""
    row = detected(contrast, EXPOSURE)
    if row is None:
        return None
    if row["metric"] == "coverage":
        return f"showed {relative(row['value'], row['reference_value'])} of the catalogue ({figures(row)})"
    better = (row["difference"] > 0) == (describe(row["metric"]).better == "higher")
    return f"spread exposure {'more' if better else 'less'} evenly ({figures(row)})"


def taste_clause(contrast: Contrast) -> str | None:
    row = detected(contrast, ("mean_popularity", "year_shift"))
    if row is None:
        return None
    if row["metric"] == "year_shift":
        return f"chose {years_newer(row['difference'])}"
    return f"chose {relative(row['value'], row['reference_value'])} popular items ({figures(row)})"


def years_newer(shift: float) -> str:
    return f"items {abs(shift):.1f} years {'newer' if shift > 0 else 'older'}"


def differences(contrast: Contrast, *, taste: bool = False) -> str | None:
    """What differs in exposure and accuracy, and which of the two does not; None if nothing does."""
    exposure, accuracy = exposure_clause(contrast), accuracy_clause(contrast)
    found = [clause for clause in (exposure, accuracy) if clause]
    if not found and taste and (clause := taste_clause(contrast)):
        found = [clause]
    if not found:
        return None
    tested = (("accuracy", accuracy, ACCURACY), ("exposure", exposure, EXPOSURE))
    same = [name for name, clause, metrics in tested if not clause and set(metrics) & set(contrast)]
    return " and ".join(found) + f"; no detectable difference in {' or '.join(same)}" * bool(same)


def length_caveat(length: float | None, other: float | None) -> str:
    """Short lists lower accuracy and coverage by themselves, which a reader has to know."""
    if length is None or other is None or min(length, other) >= _SHORTER * max(length, other):
        return ""
    return f" The lists differ in length, {length:.1f} items against {other:.1f}, which affects both."


def clear_of(reference: float, estimate: tuple[float, float, float], users: int, tests: int) -> bool:
    """Whether a (value, low, high) still excludes `reference` once widened for `tests` looks (Bonferroni)."""
    value, low, high = estimate
    if users < 2 or not all(map(known, estimate)):
        return False
    widening = special.stdtrit(users - 1, _ALPHA / 2 / tests) / special.stdtrit(users - 1, _ALPHA / 2)
    reach = value - low if value > reference else high - value
    return bool(abs(value - reference) > widening * reach > 0)
