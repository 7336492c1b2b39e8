"""A study's settings to its job. Everything is checked here, while a mistake is still free."""

from collections.abc import Iterator
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING

from recaudit import baselines, data, llm, rerank
from recaudit.audits import counterfactual
from recaudit.baselines import BaselinesConfig
from recaudit.data import Requests, Split
from recaudit.errors import InputError
from recaudit.grounding import Matcher
from recaudit.names import select
from recaudit.progress import Progress
from recaudit.recommenders import RECOMMENDERS, REMEDIES, Baseline, Question, Recommender, System
from recaudit.recommenders.prompted.asking import Asker
from recaudit.recommenders.prompted.calls import CallWriter
from recaudit.recommenders.prompted.offers import Offers, RandomPick
from recaudit.recommenders.prompted.system import Prompted
from recaudit.recommenders.recorded import recorded_lists
from recaudit.recommenders.transcript import Transcript
from recaudit.settings import validated
from recaudit.study.config import Study
from recaudit.study.extensions import all_audits, further_metrics
from recaudit.study.pipeline import Job

if TYPE_CHECKING:
    from recaudit.baselines.search import Spread

_BySource = dict[str, list[Recommender]]
"""Recommenders under the name that the study gives them. One file of lists can hold several."""


def prepare(study: Study, progress: Progress, spread: "Spread | None" = None) -> tuple[Job, Asker | None]:
    """The job, with its questions announced; and what asks its models, if it has any."""
    split = data.load_split(study.data, study.folder, study.seed)
    requests = Requests.of_users(split, data.sample_users(split, study.data, study.seed))
    transcript = Transcript(notes=list(_caveats(study)))
    files = {
        name: recorded_lists(name, study.path(file), split, study.data, transcript)
        for name, file in study.lists.items()
    }
    others = dict(_without_prompts(study, split, progress, spread))
    controls = {
        name: RandomPick(Offers(others[name], requests, study.prompts.candidates, study.seed))
        for name in study.retrievers
        if study.models
    }
    asker = _asker(study, requests, split, transcript) if study.models else None
    sources: _BySource = (
        {one.system.name: [one] for one in _prompted(study, asker, controls)} if asker else {}
    )
    sources |= {name: [*own] for name, own in files.items()}
    sources |= {name: [one] for name, one in others.items()}
    audits = {counterfactual.AUDIT: study.counterfactual} if study.counterfactual else {}
    job = Job(
        requests=requests,
        recommenders=[
            *(one for own in sources.values() for one in own),
            *controls.values(),
            *_remedies(study, split, sources),
        ],
        question=Question(study.k, study.repeats),
        audits=all_audits(audits | study.audits, study.folder),
        metrics=further_metrics(study.metrics, study.folder),
        transcript=transcript,
        seed=study.seed,
        filtered=study.filtered,
    )
    job.announce()
    return job, asker


def _without_prompts(
    study: Study, split: Split, progress: Progress, spread: "Spread | None"
) -> Iterator[tuple[str, Recommender]]:
    def baseline(system: System, model: str, config: BaselinesConfig) -> Baseline:
        baselines.check(split, config.model_copy(update={"models": (model,)}))
        return Baseline(
            system,
            partial(
                baselines.fit, model, split, config, study.seed, progress=progress, k=study.k, spread=spread
            ),
        )

    for name, config in study.recommenders.items():
        kind, system = (
            RECOMMENDERS.resolve(config.use, study.folder),
            System(name, "baseline" if config.baseline else "imported"),
        )
        if kind is Baseline:
            own = {
                "settings": {config.use: config.settings},
                "tune": study.baselines.tune,
                "device": study.baselines.device,
            }
            yield name, baseline(system, config.use, validated(BaselinesConfig, own, f"recommenders.{name}"))
            continue
        try:
            signature(kind).bind(system, **config.settings)
        except TypeError as error:
            raise InputError(f"recommenders.{name}.settings: {error}") from None
        yield name, kind(system, **config.settings)
    for name in study.all_baselines.models:
        yield (
            name,
            baseline(System(name, "control" if name == "random" else "baseline"), name, study.baselines),
        )


def _asker(study: Study, requests: Requests, split: Split, transcript: Transcript) -> Asker:
    aliases, extractor = None, study.matching.extractor
    if study.matching.aliases:
        aliases = data.read_aliases(
            study.path(study.matching.aliases), split.catalog, transcript.notes, study.data
        )
    for model in filter(None, (*study.models, extractor)):
        llm.PROVIDERS.resolve(
            model.provider, study.folder
        )  # once loaded, its module is found without the folder
    writer = CallWriter(split, requests.users, study.prompts, study.seed)
    return Asker(
        writer, partial(Matcher, split.catalog, aliases), extractor and study.settled(extractor), transcript
    )


def _prompted(study: Study, asker: Asker, controls: dict[str, RandomPick]) -> Iterator[Prompted]:
    for model in map(study.settled, study.models):
        for name, variant in study.variants(model).items():
            yield Prompted(
                name, model, variant, study.prompts.factors(), asker, controls.get(variant.retrieval)
            )


def _remedies(study: Study, split: Split, sources: _BySource) -> list[Recommender]:
    if (config := study.rerank) is None:
        return []
    rerank.check(config, split, study.k)
    names = (
        list(sources) if config.systems is None else select(list(sources), config.systems, "rerank.systems")
    )
    bases = [one for name in names for one in sources[name] if config.systems or one.system.kind != "control"]
    if not bases:
        raise InputError("[rerank] has no system to work on: add a model, a baseline or [lists]")
    kinds = [REMEDIES.resolve(method, study.folder) for method in config.methods]
    return [kind(base, config) for base in bases for kind in kinds]


def _caveats(study: Study) -> Iterator[str]:
    if study.lists and not study.data.is_ready_split:
        yield (
            f"the split was made here, so the figures for {', '.join(study.lists)} hold only if they were "
            "made from its training part alone: give [data] the train and test files that they were made from"
        )
    if study.counterfactual and not study.models:
        yield "the study has no model, so [counterfactual] was not run"
