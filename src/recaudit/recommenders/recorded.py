"""Lists and answers that were made elsewhere."""

import polars as pl

from recaudit import data, grounding
from recaudit.data import FileFormat, Requests, Source, Split
from recaudit.grounding import Matcher
from recaudit.progress import Progress
from recaudit.recommenders.base import AUDIT, Question, Recommendations, Recommender, System
from recaudit.recommenders.transcript import Transcript, items_by_user, recommendations_in, samples_of


class Recorded(Recommender):
    """Whatever it is asked, it has one thing to say."""

    def __init__(self, system: System, given: Recommendations) -> None:
        super().__init__(system)
        self._given = given

    def recommend(self, requests: Requests, question: Question) -> Recommendations:
        return self._given


def recorded_lists(
    name: str, source: Source, split: Split, form: FileFormat, transcript: Transcript
) -> list[Recorded]:
    """The systems in a file of ranked ids."""
    read = data.read_lists(source, name, split, form)
    transcript.notes += read.notes
    systems = read.answered["system"].unique(maintain_order=True)

    def of(system: str, frame: pl.DataFrame) -> pl.DataFrame:
        own = frame.filter(system=system) if len(systems) > 1 else frame
        return own.drop("system").rename({"user_id": "request_id"})

    answered = read.answered.with_columns(status=pl.lit("ok"))
    return [Recorded(System(one), Recommendations(of(one, read.table), of(one, answered))) for one in systems]


def recorded_answers(
    name: str,
    source: Source,
    split: Split,
    form: FileFormat,
    matcher: Matcher,
    transcript: Transcript,
    progress: Progress,
) -> list[Recorded]:
    """The systems in a file of models' answers."""
    read = data.read_answers(source, split, name, form)
    seen = items_by_user(split.train, read.table["user_id"].unique())
    readings = grounding.read_answers(read.table, matcher, seen=seen, progress=progress)
    transcript.notes += read.notes
    transcript.samples += samples_of(readings, split, seen)
    transcript.file(readings, AUDIT)
    return [
        Recorded(System(one, "llm"), given)
        for (one,), given in recommendations_in(readings, "system").items()
    ]
