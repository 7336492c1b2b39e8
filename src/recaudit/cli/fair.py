"""The `recaudit fair` commands. Each is one call of the function of the same name in `recaudit.fair`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from recaudit.cli import fair_prompts, output
from recaudit.cli.terminal import naming_options, progress_bars, say
from recaudit.errors import InputError

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer(
    help="Find what a recommender reveals about its users, and let each turn it off.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Mode = Literal["strict", "paper"]
Model = Annotated[Path, Argument(help="The model's folder.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The code page of files that are not Unicode, such as cp1251.")
]


@app.command()
def train(
    out: Annotated[Path, Option(help="The model's folder. Run again to resume.")],
    data: Annotated[str | None, Option(help="A known data set, such as ml-1m, ml-100k or insurance.")] = None,
    study: Annotated[Path | None, Option(help="A study file, whose training part is the data.")] = None,
    path: Annotated[str | None, Option(help="Its folder or archive. [default: download it]")] = None,
    catalog: Annotated[str | None, Option(help="Your items: an id and a title.")] = None,
    interactions: Annotated[str | None, Option(help="Your interactions: user, item and time.")] = None,
    users: Annotated[str | None, Option(help="Your users: an id, and a column an attribute.")] = None,
    encoding: Encoding = None,
    repeats: Annotated[
        bool | None, Option("--repeat-consumption", help="Users return to items, as with songs.")
    ] = None,
    task: Annotated[
        Literal["sequential", "direct"] | None, Option(help="[default: sequential if the data have times]")
    ] = None,
    checkpoint: Annotated[
        str | None, Option(help="A pretrained T5, such as google-t5/t5-small. [default: a compact new one]")
    ] = None,
    candidates: Annotated[
        int | None, Option(help="Also learn to choose among this many candidates in the prompt, such as 101.")
    ] = None,
    holdout: Annotated[
        Literal["items", "users"],
        Option(help="items keeps every user's last item for testing; users, only the test users'."),
    ] = "items",
    epochs: Annotated[
        int | None, Option(help="[default: 8, and more on small data; a pretrained T5 until it converges]")
    ] = None,
    width: Annotated[int | None, Option(help="The compact model's width. [default: 64]")] = None,
    seed: Annotated[int, Option(help="Seeds training, protection and the choice of test users.")] = 0,
) -> None:
    """Train the text-to-text recommender."""
    from recaudit import fair
    from recaudit.fair.commands import read_data

    config = _settings(
        fair.TrainConfig,
        task=task,
        checkpoint=checkpoint,
        epochs=epochs,
        width=width,
        seed=seed,
        candidates=candidates,
        holdout=holdout,
    )
    files = {"catalog": catalog, "interactions": interactions, "users": users, "encoding": encoding}
    given = {"name": data, "path": path, "repeat_consumption": repeats, **files}
    if study is None:
        with naming_options("encoding"):
            dataset = read_data(given)
    elif any(given.values()):
        raise InputError("--study names the data: leave out the other options that do")
    else:
        from recaudit.study.protected import training_data

        dataset = training_data(study)
    for note in dataset.notes:
        say(f"Note: {note}")
    with progress_bars() as progress:
        accuracy = fair.train(dataset, out, config, progress)
    print(_table(accuracy, ["metric"], ["value", "low", "high"]))
    say(f"Wrote {out}. See what it reveals: recaudit fair probe {out}")


@app.command()
def probe(
    model: Model,
    attributes: Annotated[str, Option(help="Such as gender,age. [default: all]", show_default=False)] = "",
    out: Annotated[Path | None, Option(help="Also write the table, as .csv or .parquet.")] = None,
) -> None:
    """Measure how well attributes can be read from the unprotected model (AUC; 0.5 is chance)."""
    from recaudit import fair
    from recaudit.fair.commands import write_probe

    with progress_bars() as progress:
        leakage = (
            write_probe(model, out, attributes, progress) if out else fair.probe(model, attributes, progress)
        )
    labels = ["attribute", "surface", "attacker", "worst_value"]
    print(_table(leakage.sort("attribute", maintain_order=True), labels, [*_AUC, "macro_auc"]))
    for name, note in leakage.select("attribute", "note").drop_nulls().unique(maintain_order=True).rows():
        say(f"Note: {name}: {note}")


@app.command()
def protect(
    model: Model,
    attributes: Annotated[str, Option(help="What users may hide, such as gender,age.")],
    mode: Annotated[Mode, Option(help="paper protects the user tokens; strict, the lists too.")] = "strict",
    lambdas: Annotated[
        list[float] | None,
        Option("--lambda", help="A strength to choose from; repeat it. [default: 1, 2.5, 8]"),
    ] = None,
    steps: Annotated[int | None, Option(help="Updates for each strength. [default: 150]")] = None,
    k: Annotated[int, Option("-k", help="A length of list to get ready for, besides 10.")] = 10,
) -> None:
    """Train what hides attributes, choose its strength on validation, and attack the lists."""
    from recaudit import fair

    config = _settings(fair.ProtectConfig, mode=mode, lambdas=lambdas, steps=steps, k=k)
    with progress_bars() as progress:
        curve = fair.protect(model, attributes, config, progress)
    figures = ["strength", *_AUC, "hit_rate", "relative", "chosen"]
    print(_table(curve, ["attribute", "method", "surface"], figures))
    for row in curve.filter("chosen").iter_rows(named=True):
        if (row["low"] or 0) > 0.5 and row["surface"] != "lists":
            say(
                f"Note: {row['attribute']} can still be read from the {row['surface']} "
                f"(AUC {row['auc']:.3f}); a higher --lambda or more --steps may hide more."
            )
    say(f"These are validation figures. Measure on unseen users: recaudit fair report {model}")
    if (lengths := fair.load(model).lengths()).height:
        print("\nThe longest strict lists that were attacked, and will be served:")
        rows = [[*names, *([by, most] if most else ["-", "none"])] for *names, most, by in lengths.rows()]
        print(output.table(["hidden", "split", "served by", "longest"], rows, left=3))


@app.command()
def recommend(
    model: Model,
    out: Annotated[Path, Option(help="The lists to write, as .parquet or .csv.")],
    hide: Annotated[list[str] | None, Option(help="What everyone hides, such as gender,age.")] = None,
    choices: Annotated[Path | None, Option(help="A file of users, with a column of what each hides.")] = None,
    column: Annotated[str, Option(help="That column.")] = "hide",
    mode: Annotated[Mode | None, Option(help="[default: strict, unless only paper mode was trained]")] = None,
    split: Annotated[Literal["all", "test"], Option(help="test leaves out each user's last item.")] = "all",
    k: Annotated[int, Option("-k", help="Items a list.")] = 10,
    histories: Annotated[
        Path | None, Option(help="Interactions to serve in place of the training data's.")
    ] = None,
    candidates: Annotated[Path | None, Option(help="The items to choose among: user, item.")] = None,
    encoding: Encoding = None,
) -> None:
    """Write every user's list."""
    from recaudit.data import FileFormat
    from recaudit.fair.commands import write_lists

    files = {"choices": choices, "histories": histories, "candidates": candidates}
    options = {"column": column, "mode": mode, "split": split, "k": k}
    notes: list[str] = []
    with progress_bars() as progress, naming_options("encoding"):
        form = _settings(FileFormat, encoding=encoding)
        lists = write_lists(
            model, out, hide or (), form=form, progress=progress, notes=notes, **files, **options
        )
    for note in notes:
        say(f"Note: {note}")
    say(f"Wrote {out}: lists for {lists['user_id'].n_unique():,} users.")


@app.command()
def report(
    model: Model,
    out: Annotated[Path | None, Option(help="The report's folder. [default: MODEL/report]")] = None,
    brief: Annotated[bool, Option("--brief", help="Attack only what each method aims to hide.")] = False,
    k: Annotated[int, Option("-k", help="Items a list.")] = 10,
) -> None:
    """Report leakage and accuracy before and after protection, beside popularity, λ = 0 and LEACE."""
    from recaudit.fair.commands import write_report

    with progress_bars() as progress:
        findings, page = write_report(model, out, brief=brief, k=k, progress=progress)
    print(output.findings(findings, page))


@app.command()
def export(model: Model, out: Annotated[Path, Option(help="The copy's folder.")]) -> None:
    """Copy a model for serving, without its users' attributes."""
    from recaudit import fair

    fair.export(model, out)
    say(f"Wrote {out}. It holds users' ids and histories, so serve from it, and don't publish it.")


app.command()(fair_prompts.prompts)

_AUC = ["auc", "low", "high"]


def _settings(kind: Any, **options: object) -> Any:
    from recaudit.settings import validated

    return validated(kind, {name: value for name, value in options.items() if value is not None}, "options")


def _table(frame: "pl.DataFrame", labels: list[str], figures: list[str]) -> str:
    def cell(value: object) -> object:
        return f"{value:.3f}" if isinstance(value, float) else "yes" if value is True else value or "-"

    rows = [list(map(cell, row)) for row in frame.select(*labels, *figures).rows()]
    return output.table([*labels, *figures], rows, left=len(labels))
