"""Everything that a study needs before its first call, checked while a mistake is still free."""

from dataclasses import dataclass

import polars as pl

from recaudit import baselines, data
from recaudit.baselines import Fitted
from recaudit.data import Split
from recaudit.progress import Progress
from recaudit.study.calls import Calls, Interviewer
from recaudit.study.config import Study


@dataclass(frozen=True)
class Setup:
    study: Study
    split: Split
    users: pl.Series
    retrievers: dict[str, Fitted]
    """The baselines whose candidates the prompts show."""
    interviewer: Interviewer | None
    """None in a study with no model."""
    calls: list[Calls]
    titles: list[str]
    """What catalogue decoding chooses from."""


def prepare(study: Study, progress: Progress) -> Setup:
    split = data.load_split(study.data, study.folder, study.seed)
    users = data.sample_users(split, study.data, study.seed)
    baselines.check(split, study.all_baselines)
    if not study.models:
        return Setup(study, split, users, {}, None, [], [])
    retrievers = {
        name: baselines.fit(name, split, study.all_baselines, study.seed, progress=progress, k=study.k)
        for name in study.retrievers
    }
    interviewer = Interviewer(study, split, users, retrievers)
    calls = [Calls(study, model, interviewer) for model in study.models]
    return Setup(study, split, users, retrievers, interviewer, calls, interviewer.writer.catalog_titles)
