"""`recaudit score`: an audit of lists or answers that were made elsewhere."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recaudit import data
from recaudit.audits import Audit
from recaudit.data import FileFormat, Requests, Source
from recaudit.errors import InputError
from recaudit.grounding import Matcher
from recaudit.metrics import EvaluationProtocol, Metric
from recaudit.progress import Progress, silent
from recaudit.recommenders import Question
from recaudit.recommenders.recorded import recorded_answers, recorded_lists
from recaudit.recommenders.transcript import Transcript
from recaudit.runs import folder
from recaudit.runs.result import Result
from recaudit.settings import MAX_K
from recaudit.study import saving
from recaudit.study.extensions import all_audits, further_metrics
from recaudit.study.pipeline import Job, gather


def score(
    *,
    catalog: Source,
    train: "Source | Sequence[Source]",
    test: Source,
    out: str | Path,
    lists: "Mapping[str, Source] | None" = None,
    answers: "Mapping[str, Source] | None" = None,
    k: int = 10,
    protocol: EvaluationProtocol = "standard",
    filtered: bool = False,
    valid: "Source | None" = None,
    users: "Source | None" = None,
    aliases: "Source | None" = None,
    repeat_consumption: bool = False,
    form: FileFormat | None = None,
    seed: int = 0,
    metrics: Sequence[str | Metric] = (),
    audits: Sequence[str | Audit[Any]] | Mapping[Any, Any] = (),
    progress: Progress = silent,
) -> Result:
    """Audit each system's `lists` or raw `answers`, and write the report to the folder `out`.

    Every table is a path, or a polars or pandas frame. `train` is all that the users have seen, so it may be
    a list: the training and the validation part. Give `valid` apart to compare with a study's run, which
    keeps it apart. `users` has attributes, for fairness between groups. `answers` are scored as shown, unless
    `filtered` declares that the deployment drops invented, repeated and seen items and moves the rest up.
    `metrics` and `audits` are further ones: objects, or names as in a study. `audits` may map each to its
    settings.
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
        transcript = Transcript()
        systems = [
            one for name, file in lists.items() for one in recorded_lists(name, file, split, form, transcript)
        ]
        if answers:
            known = (
                None if aliases is None else data.read_aliases(aliases, split.catalog, transcript.notes, form)
            )
            matcher = Matcher(split.catalog, known)
            for name, file in answers.items():
                systems += recorded_answers(name, file, split, form, matcher, transcript, progress)
        job = Job(
            requests=Requests.of_users(split),
            recommenders=systems,
            question=Question(k),
            audits=all_audits(
                audits if isinstance(audits, Mapping) else {audit: {} for audit in audits}, Path.cwd()
            ),
            metrics=further_metrics(metrics, Path.cwd()),
            transcript=transcript,
            seed=seed,
            filtered=filtered,
            protocol=protocol,
        )
        return saving.save(
            held, job, gather(job, progress), {"Split": "given as files"}, {"command": "score"}
        )
