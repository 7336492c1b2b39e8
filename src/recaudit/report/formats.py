from dataclasses import replace

from recaudit.metrics import Metric
from recaudit.numerals import DECIMAL, PERCENT, TENTHS, YEAR, Format

_SHARES = ("_rate", "_share", "coverage")
_WIDE = {"year_median": replace(YEAR, decimals=0)} | dict.fromkeys(
    ("mean_popularity", "popularity_shift", "year_spread", "year_shift", "list_length"), TENTHS
)
_HUNDREDTHS = ("entropy", "novelty", "average_rank")


def format_of(metric: Metric) -> Format:
    """How a metric is written, before its intervals ask for more digits."""
    name = metric.name.partition(":")[0]
    if name.endswith(_SHARES):
        return PERCENT
    return Format(2) if name.endswith(_HUNDREDTHS) else _WIDE.get(name, DECIMAL)


def pair(metric: Metric, first: float, second: float) -> tuple[str, str]:
    """Two values of a metric, with the digits that tell them apart."""
    form = format_of(metric).showing([first - second]).showing([max(abs(first), abs(second))], 2)
    return form(first), form(second)
