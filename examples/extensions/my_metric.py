"""A metric from outside the package."""

from recaudit.metrics import Metric
from recaudit.numerals import PERCENT

CLASSICS = Metric(
    "classic_share",
    "Share of classics",
    "The share of a list that was released before 1980.",
    measure=lambda lists: lists.mean(lists.catalog["year"] < 1980),
    needs=("years",),
    format=PERCENT,
    clause="chose {change} classics",
)
