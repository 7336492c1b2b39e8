"""The `recaudit fair prompts` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recaudit.cli import output
from recaudit.cli.terminal import progress_bars, say

_WEAK = 0.8


def prompts(
    study: Annotated[Path, Argument(help="A study file with a local chat model.")],
    attributes: Annotated[str, Option(help="What users may hide, such as gender,age.")],
    out: Annotated[Path, Option(help="The fair prompts' folder. Run again to resume, or to add attributes.")],
    model: Annotated[str | None, Option(help="The model's name, if the study has several.")] = None,
    wordings: Annotated[Path | None, Option(help="A TOML file of your own cues to learn from.")] = None,
    steps: Annotated[int | None, Option(help="Updates of each gate. [default: 500]")] = None,
) -> None:
    """Train a local chat model's fair prompts, which keep it from reading what conveys an attribute."""
    from recaudit.study.fair_prompts import fair_prompts

    with progress_bars() as progress:
        found = fair_prompts(
            study, attributes, out, model=model, wordings=wordings, steps=steps, progress=progress
        )
    rows = [[*row[:4], *("-" if one is None else f"{one:.0%}" for one in row[4:])] for row in found.rows()]
    print(output.table(found.columns, rows, left=3))
    for row in found.iter_rows(named=True):
        if row["share"] < _WEAK:
            say(
                f"Note: the gate for {row['attribute']} erred in {1 - row['share']:.0%} of new wordings "
                f"of the kind {row['kind']!r}; more of them in --wordings may help."
            )
    say(f"These are validation figures. Wrote {out}: set fair_prompts and hide on the model, and audit it.")
