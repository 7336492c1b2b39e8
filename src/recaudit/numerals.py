"""How numbers are written: with as many digits as their intervals can tell apart."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

UNKNOWN = "–"
_MOST_DECIMALS = 6


def known(value: float | None) -> bool:
    """Whether there is a number to show."""
    return value is not None and math.isfinite(value)


@dataclass(frozen=True)
class Format:
    """A way to write numbers. `decimals` count after scaling, so 1 gives 12.3% for a share."""

    decimals: int = 3
    scale: float = 1
    prefix: str = ""
    suffix: str = ""
    signed: bool = False
    grouped: bool = True

    def __call__(self, value: float | None) -> str:
        if value is None or not known(value):
            return UNKNOWN
        scaled = round(value * self.scale, self.decimals)
        sign = "−" if scaled < 0 else "+" if self.signed and scaled > 0 else ""
        return f"{sign}{self.prefix}{abs(scaled):{',' * self.grouped}.{self.decimals}f}{self.suffix}"

    def interval(self, low: float | None, high: float | None) -> str:
        """`low to high` without the unit, or nothing where an end is unknown."""
        bare = replace(self, suffix="")
        return f"{bare(low)} to {bare(high)}" if known(low) and known(high) else ""

    def with_interval(self, value: float | None, low: float | None, high: float | None) -> str:
        """`value (low to high)`."""
        interval = self.interval(low, high)
        return f"{self(value)} ({interval})" if interval else self(value)

    def showing(self, sizes: Iterable[float | None], digits: int = 1) -> "Format":
        """With enough decimals for `digits` significant digits of the median of `sizes`."""
        sizes_seen = sorted(abs(size) for size in sizes if size and known(size))
        if not sizes_seen:
            return self
        needed = digits - 1 - math.floor(math.log10(sizes_seen[len(sizes_seen) // 2] * self.scale))
        return replace(self, decimals=max(self.decimals, min(needed, _MOST_DECIMALS)))

    @property
    def change(self) -> "Format":
        """For a difference, which is signed, and between two percentages is in points."""
        return replace(self, signed=True, suffix=" pts" if self.suffix == "%" else self.suffix)


DECIMAL = Format()
COUNT = Format(0)
TENTHS = Format(1)
PERCENT = Format(1, scale=100, suffix="%")
WHOLE_PERCENT = Format(0, scale=100, suffix="%")
YEAR = Format(1, grouped=False)
DOLLARS = Format(2, prefix="$")
SECONDS = Format(2, suffix=" s")


def relative(value: float, reference: float) -> str:
    """`12% more` or `40% less`; a bare `more` where a ratio means nothing."""
    word = "more" if value > reference else "less"
    if reference <= 0:
        return word
    change = abs(value / reference - 1)
    nearest_end = min(change, abs(1 - change)) if value < reference else change  # never a false 0% or 100%
    return f"{WHOLE_PERCENT.showing([nearest_end])(change)} {word}"


def p_value(p: float | None) -> str:
    """Three decimals, never rounded to zero."""
    return "< 0.001" if p is not None and p < 0.001 else DECIMAL(p)


def counted(number: int, noun: str) -> str:
    """`1 user`, `1,200 users`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def rounded_up(number: float) -> int:
    """To two significant digits, for a count that is only an estimate."""
    step = 10 ** max(len(str(math.ceil(number))) - 2, 0)
    return int(math.ceil(number / step) * step)
