"""Fairness between groups of users, and what the lists give away about them."""

from collections.abc import Iterator

import polars as pl

from recaudit.metrics import GroupFairness, describe
from recaudit.numerals import COUNT, DECIMAL
from recaudit.report import columns, phrases
from recaudit.report.audit import Audit, Row
from recaudit.report.blocks import Block, Chart, Finding, Section, Table, Text
from recaudit.report.charts import MOST_ROWS, Dot, Panel, forest
from recaudit.report.formats import format_of, pair
from recaudit.report.privacy import FEWEST_USERS
from recaudit.report.selection import by_interest, place, rivals, subjects
from recaudit.report.text import line, listed, quoted

_BEHAVIOURAL = ("activity", "mainstream_taste")
_INTERSECTION = pl.col("attribute").str.contains(" × ")
_MOST_PANELS = 3


def _spoken(attribute: str) -> str:
    return line(attribute, 60).replace("_", " ")


def _interest(audit: Audit) -> pl.Expr:
    """Sorts the subjects first, and the leaders first among them."""
    own = set(subjects(audit))
    return place(sorted(by_interest(audit), key=lambda name: name not in own))


def group_findings(audit: Audit) -> Iterator[Finding]:
    """Demographic gaps come before those of activity and taste, which nearly every recommender has."""
    if not audit.groups:
        return
    gaps = audit.groups.gaps.drop_nulls("p_adjusted")
    gaps = gaps.filter(pl.col("system").is_in(subjects(audit)), pl.col("metric").is_in(phrases.ACCURACY))
    found = gaps.filter("significant").sort(
        pl.col("attribute").is_in(_BEHAVIOURAL),
        _INTERSECTION,
        pl.col("metric") != "ndcg",
        _interest(audit),
        -pl.col("gap"),
    )
    if found.height:
        yield _gap(audit, audit.groups, found.row(0, named=True))
    elif gaps.height:
        single = gaps.filter(~_INTERSECTION)["attribute"].unique(maintain_order=True)
        by = listed(list(map(_spoken, single)), 6)
        tested = listed([quoted(name) for name in gaps["system"].unique(maintain_order=True)], 3)
        text = f"No detectable gap in accuracy between groups of users by {by}"
        yield Finding("groups", text, f"for {tested}", quiet=True)


def _gap(audit: Audit, fairness: GroupFairness, gap: Row) -> Finding:
    def values(system: str) -> dict[str, float]:
        rows = fairness.groups.filter(system=system, attribute=gap["attribute"], metric=gap["metric"])
        return dict(rows.drop_nulls("value").select("group", "value").iter_rows())

    metric, own, ends = describe(gap["metric"]), values(gap["system"]), (gap["highest"], gap["lowest"])
    high, low = pair(metric, *(own[group] for group in ends))
    figures = f"{phrases.name_of(metric.name)} {high} against {low}"
    for rival in rivals(audit)[:1]:
        if set(ends) <= set(theirs := values(rival)):
            figures += f"; for {quoted(rival)}, {' against '.join(pair(metric, *(theirs[g] for g in ends)))}"
    served = f"users whose {_spoken(gap['attribute'])} is {quoted(ends[0])}"
    text = (
        f"{quoted(gap['system'])} was more accurate for {served} than for those where it is {quoted(ends[1])}"
    )
    return Finding("groups", text, figures)


def groups(audit: Audit) -> Section:
    fairness = audit.groups
    if not fairness or fairness.groups.is_empty():
        return Section("groups", "", [])
    names = fairness.groups["metric"].unique(maintain_order=True).to_list()
    keys = ["system", "attribute", "group", "users", "too_small"]
    shared = fairness.groups.filter(pl.col("users") >= min(FEWEST_USERS, fairness.min_users))
    named = ["attribute", "group"]
    withheld = fairness.groups.n_unique(named) - shared.n_unique(named)
    remark = f"Groups of fewer than {FEWEST_USERS} users are withheld, for their privacy: {withheld:,}."
    notes = [remark, *fairness.notes] if withheld else fairness.notes
    if shared.is_empty():
        return Section("groups", "Groups of users", [Text(remark, "note")])
    sizes = shared.with_columns(pl.col("users", "too_small").first().over(keys[:3]))
    by_group = columns.widened(sizes, keys, names, "value").sort(_interest(audit), maintain_order=True)
    group = columns.words(
        "group", "Group", lambda row: row["group"] + " (too small to judge)" * row["too_small"]
    )
    blocks: list[Block] = [
        *_group_chart(audit, fairness),
        _gap_table(audit, fairness),
        Table(
            "groups",
            "Every group",
            by_group,
            [
                columns.SYSTEM,
                columns.ATTRIBUTE,
                group,
                columns.number("users", "Users", COUNT),
                *(columns.metric_column(by_group, name) for name in names),
            ],
            f"A group of fewer than {fairness.min_users} users is too small to judge, and is in no gap.",
            folded=True,
            spans=2,
        ),
        *(Text(note, "note") for note in notes[:20]),
    ]
    return Section("groups", "Groups of users", blocks)


def _group_chart(audit: Audit, fairness: GroupFairness) -> Iterator[Chart]:
    frame = fairness.groups.filter(~_INTERSECTION, metric="ndcg", too_small=False)
    frame = frame.filter(pl.col("group").n_unique().over("attribute") > 1)
    rows = frame.select("attribute", "group").unique(maintain_order=True).head(MOST_ROWS).rows()
    found = {(r["system"], r["attribute"], r["group"]): r for r in frame.iter_rows(named=True)}
    systems = [name for name in by_interest(audit) if name in set(frame["system"])][:_MOST_PANELS]
    panels = [
        Panel(
            name,
            [Dot.of(found.get((name, attribute, group))) for attribute, group in rows],
            DECIMAL,
            audit.values("ndcg").get(name, 0),
        )
        for name in systems
    ]
    if panels:
        caption = "The line is the system's NDCG over all users. Each panel has its own scale."
        labels = [f"{_spoken(attribute)}: {group}" for attribute, group in rows]
        yield Chart("groups", "NDCG by group", caption, forest(labels, panels))


def _gap_table(audit: Audit, fairness: GroupFairness) -> Table:
    gaps = fairness.gaps
    names = columns.defined(gaps, gaps["metric"].unique(maintain_order=True), "gap")
    wide = columns.widened(
        gaps.drop_nulls("gap"),
        ["system", "attribute"],
        names,
        "gap",
        "highest",
        "lowest",
        "p_adjusted",
        "significant",
    )
    wide = wide.sort(place(by_interest(audit)), maintain_order=True)
    shown = [columns.SYSTEM, columns.ATTRIBUTE]
    for name in names:
        metric = describe(name)
        tone = columns.marked(f"{name}_significant", "bad")
        shown.append(
            columns.estimate(name, f"{metric.label} gap", format_of(metric), prefix=f"{name}_", tone=tone)
        )
        if name == "ndcg":
            shown += [columns.words("ndcg_highest", "Highest"), columns.words("ndcg_lowest", "Lowest")]
    caption = (
        "The highest group less the lowest. Some gap appears by chance, and the interval allows for that. "
        "Bold marks one that survives the correction."
    )
    return Table("group-gaps", "Gaps between groups", wide, shown, caption, spans=1)


def leakage_findings(audit: Audit) -> Iterator[Finding]:
    if not audit.leakage:
        return
    attacks = audit.leakage.attacks.drop_nulls("auc")
    found = attacks.filter("detected").sort(~pl.col("system").is_in(subjects(audit)), -pl.col("auc"))
    for row in found.head(1).iter_rows(named=True):
        yield Finding(
            "leakage",
            f"The lists of {quoted(row['system'])} reveal users' {_spoken(row['attribute'])}",
            f"an attacker who sees only a list reaches an AUC of {row['auc']:.2f}, where 0.50 is chance",
        )
    if attacks.height and not found.height:
        attributes = listed([_spoken(name) for name in attacks["attribute"].unique(maintain_order=True)])
        yield Finding("leakage", f"No system's lists detectably reveal users' {attributes}", quiet=True)


def leakage(audit: Audit) -> Section:
    attacks = audit.leakage.attacks if audit.leakage else pl.DataFrame()
    if attacks.is_empty():
        return Section("leakage", "", [])
    blocks: list[Block] = []
    judged = attacks.drop_nulls("auc")
    if judged.height:
        found = {(r["system"], r["attribute"]): r for r in judged.iter_rows(named=True)}
        kept = set(judged.sort(_interest(audit))["system"].unique(maintain_order=True).head(MOST_ROWS))
        systems = [name for name in judged["system"].unique(maintain_order=True) if name in kept]
        panels = [
            Panel(
                attribute,
                [Dot.of(found.get((name, attribute)), "auc", "detected") for name in systems],
                DECIMAL,
                phrases.CHANCE,
            )
            for attribute in judged["attribute"].unique(maintain_order=True).head(4)
        ]
        caption = "The best attacker's AUC on users that it has not seen. A solid dot is above chance, 0.5."
        blocks.append(Chart("leakage", "Guessing an attribute from a list", caption, forest(systems, panels)))
    shown = [
        columns.SYSTEM,
        columns.ATTRIBUTE,
        columns.estimate("auc", "AUC", tone=columns.marked("detected", "bad")),
        columns.words("attacker", "Best attacker", lambda row: row["attacker"] or row["note"]),
        columns.number("users", "Users", COUNT),
    ]
    caption = (
        "Lists that follow taste reveal whatever taste reveals, so set each system beside the baselines."
    )
    blocks.append(Table("leakage", "Every attack", attacks, shown, caption, folded=bool(judged.height)))
    return Section("leakage", "What the lists reveal", blocks)
