"""The making of result tables. `low` and `high` bound a 95% interval; what is undefined is null."""

from collections.abc import Iterable, Sequence

import polars as pl

from recaudit.stats.intervals import Estimate

TEST = "low high low_adjusted high_adjusted p_value p_adjusted"
"""The numbers that `stats.significance.tested` adds."""


def schema(text: str = "", counts: str = "", numbers: str = "", flags: str = "") -> pl.Schema:
    """From the names of the columns of each type, between spaces."""
    kinds = ((text, pl.String), (counts, pl.Int64), (numbers, pl.Float64), (flags, pl.Boolean))
    return pl.Schema({name: kind() for names, kind in kinds for name in names.split()})


METRIC_TABLE = schema("system metric", numbers="value low high best run_sd")


def stack(frames: Sequence[pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
    """`frames` end to end, with exactly the columns of `schema`, and null in place of NaN."""
    if not frames:
        return schema.to_frame()
    return pl.concat(frames, how="diagonal_relaxed").select(schema.names()).cast(schema).fill_nan(None)


def metric_table(rows: Iterable[tuple[str, str, Estimate]]) -> pl.DataFrame:
    """The `METRIC_TABLE` of each (system, metric, estimate)."""
    cells = [(system, metric, e.value, e.low, e.high, e.best, e.run_sd) for system, metric, e in rows]
    return pl.DataFrame(cells, METRIC_TABLE, orient="row")
