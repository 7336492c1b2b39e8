"""Users' genders and ages, put in the same words whatever the file has."""

from collections.abc import Callable

import polars as pl

_AGE_GROUPS = {0: "under 18", 18: "18-24", 25: "25-34", 35: "35-44", 45: "45-49", 50: "50-55", 56: "56+"}
"""Each group's first year. These are MovieLens-1M's groups, whose codes fall in them."""
_GENDERS = {"f": "female", "woman": "female", "w": "female", "m": "male", "man": "male"}

Remark = Callable[[int, str], None]
"""Takes a number of users, and what is to be said of them."""


def genders(cells: pl.Series, remark: Remark) -> pl.Series:
    """What a letter means depends on the column's other letters: M is also mujer and mulher."""
    codes, words = cells.str.to_lowercase(), _GENDERS
    used = set(codes.unique())
    if "m" in used and ("v" in used or {"h", "f"} <= used):
        words = {code: word for code, word in words.items() if code != "m"}
        remark(int((codes == "m").sum()), "user(s) keep the gender m, which could be either: write it out")
    elif {"h", "m"} <= used:
        words = words | {"h": "male", "m": "female"}
        remark(codes.count(), "gender(s) read as in Spanish and Portuguese: H is male, and M female")
    elif {"h", "f"} <= used:
        words = words | {"h": "male"}
    return codes.replace(words)


def ages(cells: pl.Series, remark: Remark) -> pl.Series:
    """Years as their group. Years of birth give decades, since an age would depend on the day of the run."""
    years, text = pl.col("years"), pl.col("text")
    numbers = cells.str.normalize("NFKC").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_birth = numbers.is_between(1880, 2100)
    if 2 * is_birth.sum() > numbers.count():
        remark(int(is_birth.sum()), "age(s) are years of birth, and are grouped by decade")
        decade = (years // 10 * 10).cast(pl.Int32, strict=False)
        group = pl.when(is_birth).then(pl.format("born in the {}s", decade))
    else:
        groups = (pl.when(years >= start).then(pl.lit(name)) for start, name in reversed(_AGE_GROUPS.items()))
        group = pl.when(years.is_between(1, 120)).then(pl.coalesce(groups))
    frame = pl.DataFrame({"text": cells, "years": numbers})
    read = frame.select(pl.when(years.is_null()).then(text).otherwise(group).alias(cells.name)).to_series()
    remark(cells.count() - read.count(), "age(s) that can't be right count as unknown")
    return read
