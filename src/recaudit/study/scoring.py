"""`recaudit score`: an audit of lists or answers that were made elsewhere."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from recaudit import data
from recaudit.data import FileFormat, Source
from recaudit.errors import InputError
from recaudit.grounding import Matcher
from recaudit.metrics import Protocol
from recaudit.progress import Progress, silent
from recaudit.settings import MAX_K
from recaudit.study import evidence, folder, saving
from recaudit.study.assessment import assess
from recaudit.study.evidence import Evidence
from recaudit.study.result import Result


def score(
    *,
    catalog: Source,
    train: "Source | Sequence[Source]",
    test: Source,
    out: str | Path,
    lists: "Mapping[str, Source] | None" = None,
    answers: "Mapping[str, Source] | None" = None,
    k: int = 10,
    protocol: Protocol = "standard",
    filtered: bool = False,
    valid: "Source | None" = None,
    users: "Source | None" = None,
    aliases: "Source | None" = None,
    repeat_consumption: bool = False,
    form: FileFormat | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Result:
    """Audit each system's `lists` or raw `answers`, and write the report to the folder `out`.

    Every table is a path, or a polars or pandas frame. `train` is all that the users have seen, so it may be
    a list: the training and the validation part. Give `valid` apart to compare with a study's run, which
    keeps it apart. `users` has attributes, for fairness between groups. `answers` are scored as shown, unless
    `filtered` declares that the deployment drops invented, repeated and seen items and moves the rest up.
    """
    lists, answers, form = lists or {}, answers or {}, form or FileFormat()
    if not lists and not answers:
        raise InputError("there is nothing to score: give --lists NAME=FILE or --answers NAME=FILE")
    if not 1 <= k <= MAX_K:
        raise InputError(f"k is {k}: choose from 1 to {MAX_K:,}")
    seen = train if isinstance(train, list | tuple) else [train]
    inputs = [catalog, *seen, valid, test, users, aliases, *lists.values(), *answers.values()]
    with folder.holding(Path(out), inputs, saving.RESULTS) as held:
        split = data.ready_split(
            catalog,
            train,
            test,
            valid=valid,
            users=users,
            form=form,
            repeat_consumption=repeat_consumption,
            pairs_only=not repeat_consumption,  # times tell a copied row from a second play
        )
        parts = [evidence.of_lists(name, source, split, form) for name, source in lists.items()]
        if answers:
            notes: list[str] = []
            known = None if aliases is None else data.read_aliases(aliases, split.catalog, notes, form)
            matcher = Matcher(split.catalog, known)
            parts.append(Evidence(notes=notes))
            parts += [
                evidence.of_answers(name, source, split, form, matcher, progress)
                for name, source in answers.items()
            ]
        found = evidence.merge(*parts)
        settings = {"Split": "given as files"}
        audit = assess(
            found,
            split,
            None,
            k=k,
            seed=seed,
            protocol=protocol,
            filtered=filtered,
            settings=settings,
            progress=progress,
        )
        return saving.save(held, audit, split, found, {"command": "score", "filtered": filtered})
