"""Which systems to speak of and to draw, when there is no room for all."""

import polars as pl

from recaudit.report.audit import Audit, Kind
from recaudit.report.charts import MOST_ROWS


def subjects(audit: Audit) -> list[str]:
    """The systems under audit, most accurate first: the LLMs, or else what was imported, or else all."""
    tiers: list[tuple[Kind, ...]] = [("llm",), ("imported",), ("baseline",), ()]
    return next(filter(None, (by_accuracy(audit, *kinds) for kinds in tiers)), list(audit.kinds))


def rivals(audit: Audit) -> list[str]:
    """The systems that the subjects are set against, most accurate first."""
    own = set(subjects(audit))
    return [name for name in by_accuracy(audit, "baseline", "imported") if name not in own]


def by_accuracy(audit: Audit, *kinds: Kind) -> list[str]:
    ndcg = audit.values("ndcg", *kinds)
    return sorted(ndcg, key=lambda name: -ndcg[name])


def unbeaten(audit: Audit) -> list[str]:
    return audit.evaluation.frontier.filter("unbeaten").sort("ndcg", descending=True)["system"].to_list()


def by_interest(audit: Audit) -> list[str]:
    """All systems: the leaders and the extremes of exposure first, then the unbeaten, then by accuracy."""
    own, others, gini = subjects(audit), rivals(audit), audit.values("gini")
    evenness = sorted((name for name in own if name in gini), key=gini.__getitem__)
    first = [*own[:1], *others[:1], *evenness[:1], *evenness[-1:], *by_accuracy(audit, "reranked")[:1]]
    real = [name for name in (*unbeaten(audit), *others[:8], *own) if audit.kinds[name] != "control"]
    return list(dict.fromkeys([*first, *real, *by_accuracy(audit), *audit.kinds]))


def shortlist(audit: Audit, among: pl.Series | None = None, room: int = MOST_ROWS) -> tuple[list[str], str]:
    """The systems that a chart has room for, in their own order, and a sentence if any are left out."""
    present = set(audit.kinds if among is None else among.drop_nulls())
    kept = set([name for name in by_interest(audit) if name in present][:room])
    note = f" {len(kept)} of {len(present)} systems are drawn; the table has all." * (
        len(kept) < len(present)
    )
    return [name for name in audit.kinds if name in kept], note


def place(names: list[str]) -> pl.Expr:
    """Sorts a frame's systems in the order of `names`, with any others last."""
    return pl.col("system").replace_strict(names, range(len(names)), default=len(names))
