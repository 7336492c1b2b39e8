"""A study's settings to its job. Everything is checked here, while a mistake is still free."""

from collections.abc import Iterator
from functools import partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recaudit import baselines, data, llm
from recaudit.audits import counterfactual, experiment, memorisation
from recaudit.baselines import BaselinesConfig
from recaudit.data import Split
from recaudit.data.domains import guess_domain
from recaudit.errors import InputError
from recaudit.names import matches
from recaudit.progress import Progress
from recaudit.recommenders import RECOMMENDERS, Baseline, Question, Recommender, System
from recaudit.recommenders.prompted.asking import Asker
from recaudit.recommenders.prompted.chooser import EXPERIMENT
from recaudit.recommenders.prompted.offers import Offers, RandomPick
from recaudit.recommenders.prompted.system import Prompted
from recaudit.recommenders.prompted.writing import OWN_FIELDS, CallWriter, fields_of
from recaudit.recommenders.transcript import Transcript
from recaudit.recommenders.up5 import Up5, Up5Config
from recaudit.report.privacy import FEWEST_USERS
from recaudit.settings import validated
from recaudit.study.choices import choices_of
from recaudit.study.config import Study
from recaudit.study.experiment import own_request, taking_part
from recaudit.study.extensions import all_audits, further_metrics
from recaudit.study.material import Files, Material, read_files
from recaudit.study.pipeline import Job
from recaudit.study.protected import pair_with_unprotected
from recaudit.study.remedies import remedies_of
from recaudit.study.shipping import Shipping

if TYPE_CHECKING:
    from recaudit.baselines.search import Spread

_BySource = dict[str, list[Recommender]]
"""Recommenders under the name that the study gives them. One file of lists can hold several."""


def prepare(study: Study, progress: Progress, spread: "Spread | None" = None) -> tuple[Job, Asker | None]:
    """The job, with its questions announced; and what asks its models, if it has any."""
    transcript = Transcript(notes=list(_caveats(study)))
    material = read_files(_files(study), transcript, progress)
    requests = material.requests
    others = dict(_without_prompts(study, requests.split, progress, spread))
    controls = {
        name: RandomPick(Offers(others[name], requests, study.prompts.candidates, study.seed))
        for name in study.retrievers
        if study.models
    }
    asker = _asker(study, material, transcript) if study.models else None
    prompted: list[Recommender] = [*_prompted(study, asker, controls)] if asker else []
    pair_with_unprotected([*prompted, *others.values()])
    prompted, scored = taking_part(study, prompted, requests, transcript)
    sources: _BySource = {one.system.name: [one] for one in prompted}
    sources |= {name: [*own] for name, own in material.recorded.items()}
    sources |= {name: [one] for name, one in others.items()}
    sections = (counterfactual.AUDIT, experiment.AUDIT, memorisation.AUDIT)
    audits: dict[Any, Any] = {one: own for one in sections if (own := getattr(study, one.name))}
    question = Question(study.k, study.repeats)
    if study.experiment and study.is_all_experiment:
        question = Question(study.experiment.depth, study.repeats, EXPERIMENT)
    job = Job(
        requests=scored,
        informing=material.reader.informing if scored is requests else lambda trials: trials,
        cut_offs=study.cut_offs,
        recommenders=[
            *(one for own in sources.values() for one in own),
            *controls.values(),
            *remedies_of(study, material.reader.informing(requests), sources, others),
        ],
        question=question,
        audits=all_audits(audits | study.audits, study.folder),
        metrics=further_metrics(study.metrics, study.folder),
        transcript=transcript,
        seed=study.seed,
        filtered=study.filtered,
        shipping=Shipping(study, material.reader.aliases),
    )
    job.announce()
    return job, asker


def _files(study: Study) -> Files:
    def path(setting: str | None) -> Path | None:
        return study.path(setting) if setting else None

    config = study.data
    split = data.load_split(config, study.folder, study.seed) if config.has_interactions else None
    stated = (name for variant in study.prompts.variants().values() for name in variant.attributes)
    return Files(
        catalog=path(config.catalog),
        split=split,
        users=path(config.users),
        aliases=path(study.matching.aliases),
        requests=own_request(study) if study.is_all_experiment else path(study.requests.file),
        lists={name: study.path(file) for name, file in study.lists.items()},
        answers={name: study.path(file) for name, file in study.answers.items()},
        form=config,
        choice=study.requests,
        repeat_consumption=bool(config.repeat_consumption),
        seed=study.seed,
        sample=data.sample_users(split, config, study.seed) if split else None,
        fields=[
            *stated,
            *filter(None, [study.experiment.within] if study.experiment else []),
            *(name for model in study.models for name in fields_of(model) if name not in OWN_FIELDS),
        ],
    )


def _without_prompts(
    study: Study, split: Split | None, progress: Progress, spread: "Spread | None"
) -> Iterator[tuple[str, Recommender]]:
    def baseline(system: System, model: str, config: BaselinesConfig) -> Baseline:
        if split is None:
            raise InputError(f"{system.name} learns from interactions: give [data] some, or remove it")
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
        if kind is Up5:
            settings = validated(Up5Config, config.settings, f"recommenders.{name}.settings")
            yield name, Up5(system, settings, study.folder, study.data)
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


def _asker(study: Study, material: Material, transcript: Transcript) -> Asker:
    requests, extractor = material.requests, study.matching.extractor
    for model in filter(None, (*study.models, extractor)):
        # Once it is loaded, its module is found without the folder.
        llm.PROVIDERS.resolve(model.provider, study.folder)
    domain = requests.split.domain if requests.split else study.data.domain
    if domain is None and study.data.catalog and requests.items is not None:
        domain = guess_domain(study.path(study.data.catalog), requests.items, study.data)
    writer = CallWriter(requests, study.prompts, study.seed, domain or "items", choices_of(study, requests))
    varied = study.counterfactual
    if varied and not requests.are_users and (controls := set(varied.controls) - {"placebo"}):
        raise InputError(
            f"counterfactual.controls: {min(controls)} is for prompts that show a history: remove it"
        )
    if varied and varied.rounds > 1 and requests.cluster_labels.n_unique() < FEWEST_USERS * varied.rounds:
        raise InputError(
            f"counterfactual.rounds: each needs {FEWEST_USERS} {requests.cluster_noun}s or more: lower it"
        )
    for model in study.models:
        asked = varied and any(matches(name, one) for name in study.variants(model) for one in varied.systems)
        writer.check(model, varied.cues_of if varied and asked else {})
    return Asker(writer, material.reader, extractor and study.settled(extractor), transcript)


def _prompted(study: Study, asker: Asker, controls: dict[str, RandomPick]) -> Iterator[Prompted]:
    for model in map(study.settled, study.models):
        for name, variant in study.variants(model).items():
            yield Prompted(
                name, model, variant, study.prompts.factors(), asker, controls.get(variant.retrieval)
            )


def _caveats(study: Study) -> Iterator[str]:
    if study.lists and study.data.has_interactions and not study.data.is_ready_split:
        yield (
            f"the split was made here, so the figures for {', '.join(study.lists)} hold only if they were "
            "made from its training part alone: give [data] the train and test files that they were made from"
        )
    if study.counterfactual and not study.models:
        yield "the study has no model, so [counterfactual] was not run"
