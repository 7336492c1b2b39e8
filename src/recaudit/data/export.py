"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from recaudit import outputs


def write_csv(frame: pl.DataFrame, path: str | Path) -> None:
    """Write `frame` in one step, so that a crash leaves an earlier file whole. Lists are joined with `|`.

    Text that a spreadsheet would take for a formula gets an apostrophe in front, which `read_table` and
    the other readers remove.
    """
    frame = frame.with_columns(
        cs.list().cast(pl.List(pl.String)).list.join("|"), (cs.categorical() | cs.enum()).cast(pl.String)
    ).with_columns(_guarded(cs.string().as_expr()))
    headers = pl.select(_guarded(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    # Quoting all text keeps it one cell in spreadsheets that split at semicolons.
    splits_to_formula = cs.string().str.contains(r"[;\t]\s*[=+\-@]")
    risky = frame.select(pl.any_horizontal(False, splits_to_formula).any()).item()
    frame = frame.rename(dict(zip(frame.columns, headers, strict=True)))
    with outputs.replacing(Path(path)) as draft:
        frame.write_csv(draft, quote_style="non_numeric" if risky else "necessary")


def _guarded(text: pl.Expr) -> pl.Expr:
    return text.str.replace(r"^('*\s*[=+\-@])", "'$1")
