"""Times, however they are written, to seconds since 1970. A time with no zone is taken as UTC."""

import re

import polars as pl

from recaudit.data.config import FormatError

_ISO = ["%Y-%m-%dT%H:%M:%S%.fZ", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d"]
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?(?<day>.+?)(?:[T\s,]+(?:at\s+)?"
    r"(?<h>[01]?\d|2[0-3]):(?<m>[0-5]\d)(?::(?<s>[0-6]\d(?:[.,]\d+)?))?\s*(?<half>[ap])?(?:\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?<sign>[-+])(?<zh>\d\d):?(?<zm>\d\d)?)?)?$"
)


def seconds(times: pl.Expr) -> pl.Expr:
    """Dates or datetimes as seconds."""
    return times.dt.epoch("us") / 1e6


def parse(texts: pl.Expr, layout: str) -> pl.Expr:
    """Seconds, or null where a text does not follow the strftime `layout`."""
    return seconds(texts.str.to_datetime(layout, time_unit="us", strict=False, cache=False))


def iso_layout(first: pl.Series) -> str | None:
    """The ISO 8601 layout of a column's `first` cell, if it has one."""
    layouts = _ISO if first.str.contains(r"^\d{4}-").any() else []
    return next((layout for layout in layouts if not _parsed(first, layout).has_nulls()), None)


def has_dates(texts: pl.Series) -> bool:
    """Whether any text is a date, and not a count of seconds."""
    return texts.str.contains(r"\d[-/]\w+[-/]\d|^\d{1,4}\.\s?\d\d?\.\s?\d|[A-Za-z]{3}|\d年").any()


def texts_to_seconds(texts: pl.Series, layout: str | None, place: str) -> pl.Series:
    """Seconds for each text, or null. Without `layout`, the column as a whole must settle day and month."""
    ordered = texts.str.replace(r"^(.+) (\d\d:\d\d:\d\d.*) (\d{4})$", "$1 $3 $2")  # ctime has the year last
    parts = ordered.str.extract_groups(_PARTS).struct.unnest()
    day = pl.col("day")
    if layout:
        # A layout that names only the day also serves for days followed by a time.
        either = pl.coalesce(parse(pl.lit(texts), layout), parse(day, layout) + _time_of_day())
        return parts.select(either).to_series()
    words = day.str.replace(r"(\d)(st|nd|rd|th)\b", "$1").str.replace_all(r"[-/.,\s年月日]+", " ")
    parts = parts.with_columns(words.str.replace(r"(?i)\bsept\b", "Sep").str.strip_chars())

    def read(order: str) -> pl.Series:
        # %Y takes any number of digits, so the text must show where its year is.
        year_last = (order, "%d %B", "%B %d")
        start = (
            pl.when(day.str.contains(r"^\d{4} "))
            .then(pl.coalesce(parse(day, "%Y %m %d"), parse(day, "%Y %B %d")))
            .when(day.str.contains(r" \d{4}$"))
            .then(pl.coalesce(parse(day, f"{start} %Y") for start in year_last))
            .otherwise(pl.coalesce(parse(day, f"{start} %y") for start in year_last))
        )
        return parts.select(start + _time_of_day()).to_series()

    day_first, month_first = read("%d %m"), read("%m %d")
    unsure = texts.filter(day_first != month_first)
    if len(unsure) and day_first.null_count() == month_first.null_count():
        mark, year = unsure.str.extract(r"\d(\D)")[0], "%Y" if unsure.str.contains(r"\d{4}")[0] else "%y"
        raise FormatError(
            f"{place}: {unsure[0]} could have the day or the month first:",
            "date_format",
            f"%d{mark}%m{mark}{year}",
            f"%m{mark}%d{mark}{year}",
        )
    return min(day_first, month_first, key=pl.Series.null_count)


def numbers_to_seconds(numbers: pl.Series, header: str) -> pl.Series:
    """Seconds from seconds, milli-, micro- or nanoseconds, or digits such as 20200403, told by their size."""
    low, high = numbers.to_frame().select(low=pl.first().min(), high=pl.first().max()).row(0)
    for layout, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 1e6)):
        if low >= 19000101 * scale and high < 21000101 * scale:
            read = _parsed(numbers.cast(pl.Int64).cast(pl.String), layout)
            if read.null_count() == numbers.null_count():
                return read.alias(numbers.name)
    names_a_day = bool(re.search(r"date|(ed|read)[\W_]*(on|at)$", header, re.IGNORECASE))
    if "timestamp" in header.lower() and low > 20_000 and high < 80_000:
        names_a_day = names_a_day or (numbers % 1 != 0).any()  # whole numbers there may count the events
    if names_a_day and low > 20_000 and high < 80_000:  # a spreadsheet's days since 1900
        return ((numbers - 25_569) * 86_400).round()
    if high < 1e11:  # the year 5138 in seconds, and 1973 in milliseconds
        return numbers
    value = pl.first()
    unit = pl.when(value >= 1e17).then(1e9).when(value >= 1e14).then(1e6).when(value >= 1e11).then(1e3)
    return numbers.to_frame().select(value / unit.otherwise(1)).to_series()


def _parsed(texts: pl.Series, layout: str) -> pl.Series:
    return pl.select(parse(pl.lit(texts), layout)).to_series()


def _time_of_day() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    afternoon = pl.when(half == "p").then(12).otherwise(0)
    hour = pl.when(half.is_null()).then(number("h")).otherwise(number("h") % 12 + afternoon)
    zone = (number("zh") * 3600 + number("zm") * 60) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return hour * 3600 + number("m") * 60 + number("s") - zone
