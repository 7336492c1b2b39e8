"""Which systems to speak of and to draw, when there is no room for all."""

import polars as pl

from recaudit.audits.results import Results
from recaudit.recommenders.base import Kind
from recaudit.report.charts import MOST_ROWS


def subjects(results: Results) -> list[str]:
    """The systems under audit, most accurate first: the LLMs, or else what was imported, or else all."""
    tiers: list[tuple[Kind, ...]] = [("llm",), ("imported",), ("baseline",), ()]
    return next(filter(None, (by_accuracy(results, *kinds) for kinds in tiers)), list(results.kinds))


def rivals(results: Results) -> list[str]:
    """The systems that the subjects are set against, most accurate first."""
    own = set(subjects(results))
    return [name for name in by_accuracy(results, "baseline", "imported") if name not in own]


def by_accuracy(results: Results, *kinds: Kind) -> list[str]:
    """Where accuracy is not measured, in their own order."""
    if not results.evaluation.context.has("relevant"):
        return [name for name, kind in results.kinds.items() if not kinds or kind in kinds]
    ndcg = results.values("ndcg", *kinds)
    return sorted(ndcg, key=lambda name: -ndcg[name])


def unbeaten(results: Results) -> list[str]:
    return results.evaluation.frontier.filter("unbeaten").sort("ndcg", descending=True)["system"].to_list()


def by_interest(results: Results) -> list[str]:
    """All systems: the leaders and the extremes of exposure first, then the unbeaten, then by accuracy."""
    own, others, gini = subjects(results), rivals(results), results.values("gini")
    evenness = sorted((name for name in own if name in gini), key=gini.__getitem__)
    first = [*own[:1], *others[:1], *evenness[:1], *evenness[-1:], *by_accuracy(results, "reranked")[:1]]
    real = [name for name in (*unbeaten(results), *others[:8], *own) if results.kinds[name] != "control"]
    return list(dict.fromkeys([*first, *real, *by_accuracy(results), *results.kinds]))


def shortlist(
    results: Results, among: pl.Series | None = None, room: int = MOST_ROWS
) -> tuple[list[str], str]:
    """The systems that a chart has room for, in their own order, and a sentence if any are left out."""
    present = set(results.kinds if among is None else among.drop_nulls())
    kept = set([name for name in by_interest(results) if name in present][:room])
    note = f" {len(kept)} of {len(present)} systems are drawn; the table has all."
    return [name for name in results.kinds if name in kept], note if kept < present else ""


def place(names: list[str]) -> pl.Expr:
    """Sorts a frame's systems in the order of `names`, with any others last."""
    return pl.col("system").replace_strict(names, range(len(names)), default=len(names))


def subjects_first(results: Results) -> pl.Expr:
    """Sorts the subjects first, and the leaders first among them."""
    own = set(subjects(results))
    return place(sorted(by_interest(results), key=lambda name: name not in own))
