"""Everything that a study needs before its first call, checked while a mistake is still free."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from recaudit import baselines, data
from recaudit.baselines import Fitted
from recaudit.data import Split
from recaudit.progress import Progress
from recaudit.study import evidence, remedies
from recaudit.study.calls import Calls, Interviewer
from recaudit.study.config import Study
from recaudit.study.evidence import Evidence
from recaudit.study.names import refuse_twins


@dataclass(frozen=True)
class Setup:
    study: Study
    split: Split
    users: pl.Series
    imported: dict[str, Evidence]
    """What each file under `[lists]` holds."""
    aliases: pl.DataFrame | None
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
    remedies.check(study, split)
    imported = {
        name: evidence.of_lists(name, study.path(file), split, study.data)
        for name, file in study.lists.items()
    }
    from_files = [system.name for part in imported.values() for system in part.systems]
    refuse_twins([*study.llm_systems(), *from_files, *study.all_baselines.models])
    notes, aliases = [*split.notes, *_caveats(study)], None
    if study.matching.aliases:
        aliases = data.read_aliases(study.path(study.matching.aliases), split.catalog, notes, study.data)
    split = split.keeping({}, notes=tuple(notes))
    if not study.models:
        return Setup(study, split, users, imported, aliases, {}, None, [], [])
    retrievers = {
        name: baselines.fit(name, split, study.all_baselines, study.seed, progress=progress, k=study.k)
        for name in study.retrievers
    }
    interviewer = Interviewer(study, split, users, retrievers)
    calls = [Calls(study, model, interviewer) for model in study.models]
    titles = interviewer.writer.catalog_titles
    return Setup(study, split, users, imported, aliases, retrievers, interviewer, calls, titles)


def _caveats(study: Study) -> Iterator[str]:
    if study.lists and not study.data.is_ready_split:
        yield (
            f"the split was made here, so the figures for {', '.join(study.lists)} hold only if they were "
            "made from its training part alone: give [data] the train and test files that they were made from"
        )
    if study.counterfactual and not study.models:
        yield "the study has no model, so [counterfactual] was not run"
