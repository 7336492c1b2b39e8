"""The clauses that findings are made of. Each claims a difference only where its corrected test does."""

from collections.abc import Mapping, Sequence

from recaudit.metrics import describe
from recaudit.numerals import relative
from recaudit.report.audit import Row
from recaudit.report.blocks import Finding
from recaudit.report.formats import pair
from recaudit.report.text import sentence

ACCURACY = ("ndcg", "recall", "hit_rate", "precision")
EXPOSURE = (
    "coverage",
    "gini",
    "entropy",
    "hhi",
    "provider_gini",
    "provider_coverage",
    "provider_entropy",
    "provider_hhi",
)
ASPECTS = {"accuracy": ACCURACY, "exposure": EXPOSURE}
ALPHA = 0.05
CHANCE = 0.5
"""The AUC of an attacker who learns nothing."""
_TASTE = ("mean_popularity", "year_shift", "intra_list_diversity")

Contrast = Mapping[str, Row]
"""By metric: `value`, `reference_value`, `difference`, `p_adjusted` and `significant`."""


def detected(contrast: Contrast, metrics: Sequence[str]) -> Row | None:
    """The first of `metrics` in which there is a difference."""
    return next(
        (contrast[name] for name in metrics if name in contrast and contrast[name]["significant"]), None
    )


def tested(contrast: Contrast) -> list[str]:
    """The aspects that there was enough to test."""
    testable = {metric for metric, row in contrast.items() if row["p_adjusted"] is not None}
    return [aspect for aspect, metrics in ASPECTS.items() if testable & set(metrics)]


def name_of(metric: str) -> str:
    """A metric's label as it is written within a sentence."""
    label = describe(metric).label
    return label if label.startswith(("NDCG", "Gini", "HHI")) else label[0].lower() + label[1:]


def figures(row: Row) -> str:
    value, reference = pair(describe(row["metric"]), row["value"], row["reference_value"])
    return f"{name_of(row['metric'])} {value} against {reference}"


def _clause(row: Row) -> str:
    """Such as `showed 12% more of the catalogue`. Each can be followed by `than`."""
    metric, change = row["metric"], relative(row["value"], row["reference_value"])
    if metric in ACCURACY:
        return f"was {change} accurate"
    if metric == "coverage":
        return f"showed {change} of the catalogue"
    if metric == "mean_popularity":
        return f"chose {change} popular items"
    if metric == "year_shift":
        return f"chose {years_newer(row['difference'])}"
    if metric == "intra_list_diversity":
        return f"made lists {change} varied in genre"
    over = " over providers" * metric.startswith("provider")
    better = (row["difference"] > 0) == (describe(metric).better == "higher")
    return f"spread exposure{over} {'more' if better else 'less'} evenly"


def years_newer(shift: float) -> str:
    return f"items {abs(shift):.1f} years {'newer' if shift > 0 else 'older'}"


def compared(section: str, subject: str, other: str, contrast: Contrast) -> Finding | None:
    """How `subject` differs from `other` in accuracy and exposure, or else in taste; None if it does not."""
    found = {name: detected(contrast, metrics) for name, metrics in ASPECTS.items()}
    rows = list(filter(None, found.values())) or list(filter(None, [detected(contrast, _TASTE)]))
    if not rows:
        return None
    same = [aspect for aspect in tested(contrast) if not found[aspect]]
    text = f"{sentence(subject)} {' and '.join(map(_clause, rows))} than {other}"
    text += f", with no detectable difference in {' or '.join(same)}" * bool(same)
    return Finding(section, text, "; ".join(map(figures, rows)))
