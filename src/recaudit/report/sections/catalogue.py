"""Which items get the exposure: the long tail, release years and genres."""

from collections.abc import Iterator

import polars as pl

from recaudit.numerals import COUNT, PERCENT, TENTHS, WHOLE_PERCENT
from recaudit.report import columns, phrases
from recaudit.report.audit import Audit
from recaudit.report.blocks import Block, Chart, Finding, Section, Table
from recaudit.report.charts import FAINT, INK, PALETTE, Series, Spec, Tile, curves, heat_map
from recaudit.report.sections.scores import ranking
from recaudit.report.selection import by_interest, place, shortlist, subjects
from recaudit.report.text import line, listed, quoted
from recaudit.stats.significance import clear_of

_HISTORIES = "Users' own histories"
_MOST_CURVES = 40
_MOST_GENRES = 20
_SHARE_AXIS: Spec = {"axis": {"format": "~%"}}
_FAINT = "The most accurate systems and the extremes are in colour; any others are grey."
# With many users the smallest shift is detectable, but only a shift that someone would notice is a finding.
_NOTICEABLE_YEARS, _NOTICEABLE_SHARE, _NOTICEABLE_POPULARITY = 1, 0.02, 0.1
_VISIBLE_SHARE = 0.003


def findings(audit: Audit) -> Iterator[Finding]:
    """How the leading subject's lists differ from what its users had chosen for themselves."""
    name, users = subjects(audit)[0], len(audit.evaluation.users)

    def shift(metric: str) -> float:
        row = audit.estimates.get((name, metric))
        tests = 2 * len(audit.kinds)
        clear = row and clear_of(0, (row["value"], row["low"], row["high"]), users, tests)
        return row["value"] if row and clear else 0

    leanings, figures, section = [], [], "genres"
    genres = audit.evaluation.genres.filter(
        "significant", pl.col("difference") > _NOTICEABLE_SHARE, system=name
    )
    for row in genres.top_k(1, by="difference").iter_rows(named=True):
        leanings.append(f"more {line(row['genre'], 40)}")
        shares = " against ".join(map(WHOLE_PERCENT, (row["share"], row["history_share"])))
        figures.append(f"{line(row['genre'], 40)} {shares}")
    popularity, level = shift("popularity_shift"), audit.values("mean_popularity").get(name, 0)
    if abs(popularity) > _NOTICEABLE_POPULARITY * level:
        section = section if leanings else "exposure"
        leanings.append(f"{'more' if popularity > 0 else 'less'} popular items")
        figures.append(f"mean popularity {TENTHS(level)} against {TENTHS(level - popularity)}")
    if abs(years := shift("year_shift")) >= _NOTICEABLE_YEARS:
        section = section if leanings else "years"
        leanings.append(phrases.years_newer(years))
    if leanings:
        text = f"{quoted(name)} recommended {listed(leanings)} than its users' own histories have"
        yield Finding(section, text, "; ".join(figures))


def _series(audit: Audit, frame: pl.DataFrame, x: pl.Expr, y: str) -> list[Series]:
    parts = frame.select("system", x.alias("x"), y).partition_by("system", as_dict=True, include_key=False)
    names = [name for name in by_interest(audit) if (name,) in parts][:_MOST_CURVES]
    colours = iter(PALETTE)
    series = [Series(name, parts[name,].rows(), next(colours, None)) for name in names]
    if series and (None,) in parts:
        series.append(Series(_HISTORIES, parts[None,].rows(), INK, dashed=True))
    return series


def _colours_note(series: list[Series]) -> str:
    return f" {_FAINT}" * any(one.colour is None for one in series)


def exposure(audit: Audit) -> Section:
    evaluation, blocks = audit.evaluation, list[Block]()
    if tail := _series(audit, evaluation.long_tail, pl.col("position"), "share"):
        decades = {"values": [10.0**power for power in range(-9, 9)]}
        log = {"type": "log", "nice": False}
        x = {"title": "Items, from the most shown", "scale": log, "axis": decades | {"format": ",d"}}
        y = {
            "title": "Share of all exposure",
            "scale": log | {"padding": 8},
            "axis": decades | {"format": "~%"},
        }
        caption = (
            "A curve that starts high and ends early gives nearly everything to a few items. Both scales "
        )
        blocks.append(
            Chart(
                "long-tail",
                "The long tail",
                f"{caption}are logarithmic.{_colours_note(tail)}",
                curves(tail, x, y),
            )
        )
    if lorenz := _series(audit, evaluation.lorenz, pl.col("item_share"), "exposure_share"):
        lorenz.append(Series("Equal exposure", [(0, 0), (1, 1)], FAINT))
        x = {"title": "Share of the catalogue, from the least shown"} | _SHARE_AXIS
        y = {"title": "Share of all exposure"} | _SHARE_AXIS
        caption = "The further a curve sags below the diagonal, the higher the Gini."
        blocks.append(Chart("lorenz", "Lorenz curves", caption, curves(lorenz, x, y)))
    blocks += [
        *_over_exposed(audit),
        Table("long-tail", "The long tail's points", evaluation.long_tail),
        Table("lorenz", "The Lorenz curves' points", evaluation.lorenz),
    ]
    return Section("exposure", "Who gets the exposure", blocks)


def _over_exposed(audit: Audit) -> Iterator[Table]:
    items = audit.evaluation.over_exposed
    items = items.sort(place(by_interest(audit)), maintain_order=True)
    title = columns.words("title", "Item", lambda row: row["title"] or f"Item {row['item_id']}")
    fine = PERCENT.showing(items["history_share"], 2)
    yield Table(
        "over-exposed",
        "The most over-exposed items",
        items,
        [
            columns.SYSTEM,
            title,
            columns.number("list_share", "Shown to", PERCENT),
            columns.number("exposure_share", "Share of exposure", fine),
            columns.number("history_share", "Share of histories", fine),
        ],
        "The items whose share of a system's recommendations most exceeds their share of users' histories.",
        spans=1,
    )


def years(audit: Audit) -> Section:
    frame = audit.evaluation.years
    visible = pl.col("year").filter(pl.col("share") >= _VISIBLE_SHARE)
    drawn = frame.filter(pl.col("year").is_between(visible.min(), visible.max()))
    series = _series(audit, drawn, (pl.col("year") + pl.col("until")) / 2, "share")
    if not series:
        return Section("years", "", [])
    width = frame["until"][0] - frame["year"][0] + 1
    x = {
        "title": "Release year",
        "axis": {"format": "d", "tickCount": 10},
        "scale": {"zero": False, "nice": False},
    }
    y = {"title": "Share of recommendations"} | _SHARE_AXIS
    systems, left_out = shortlist(audit)
    blocks: list[Block] = [
        Chart(
            "years",
            "When the recommended items were released",
            f"{f'In bins of {COUNT(width)} years' if width > 1 else 'Year by year'}.{_colours_note(series)}",
            curves(series, x, y),
        )
    ]
    if audit.values("year_shift"):
        blocks.append(
            Chart(
                "year-shift",
                "How many years newer a list is than its user's history",
                f"The mean over users, with its 95% interval.{left_out}",
                ranking(audit, systems, "year_shift"),
            )
        )
    return Section("years", "Release years", [*blocks, Table("years", "The shares by year", frame)])


def genres(audit: Audit) -> Section:
    frame = audit.evaluation.genres.drop_nulls("difference")
    if frame.is_empty():
        return Section("genres", "", [])
    systems, left_out = shortlist(audit, frame["system"])
    names = frame["genre"].unique(maintain_order=True).head(_MOST_GENRES).to_list()
    drawn = frame.filter(pl.col("system").is_in(systems), pl.col("genre").is_in(names))
    tiles = [
        Tile(
            systems.index(row["system"]),
            names.index(row["genre"]),
            row["difference"],
            row["significant"],
            f"{line(row['genre'], 30)}: {PERCENT(row['share'])} against {PERCENT(row['history_share'])}",
        )
        for row in drawn.iter_rows(named=True)
    ]
    chart = Chart(
        "genres",
        "Genre dominance",
        "A genre's share of the lists less its share of the same users' histories, commonest genres first. "
        "Red is over-represented. The figure, in points, is printed where it survives the correction."
        + left_out,
        heat_map(systems, names, tiles, "Share of lists less share of histories, points"),
    )
    return Section("genres", "Genres", [chart, Table("genres", "The shares, with their tests", frame)])
