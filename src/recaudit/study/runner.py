"""`recaudit run`: a study, from its data to its report."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from recaudit import baselines, llm, metrics
from recaudit.baselines import Fitted
from recaudit.cluster import Cluster, connect
from recaudit.errors import IncompleteError, InputError
from recaudit.grounding import Matcher, Readings
from recaudit.llm import Confirm, Journal, ModelConfig, Request
from recaudit.metrics import Counterfactual, Evaluation
from recaudit.progress import Progress, silent
from recaudit.report import Audit, Factors, Retrieval, System, Tuning
from recaudit.study import evidence, folder, remedies, retrieval, saving
from recaudit.study.assessment import assess
from recaudit.study.calls import messages
from recaudit.study.config import Study
from recaudit.study.evidence import Evidence
from recaudit.study.folder import RunFolder
from recaudit.study.interviews import Interviews, interview
from recaudit.study.result import Result
from recaudit.study.setup import Setup, prepare
from recaudit.study.studyfile import StudySource, default_folder, load_study


def run(
    study: StudySource,
    out: str | Path | None = None,
    *,
    models: Sequence[ModelConfig] = (),
    confirm: Confirm | None = None,
    ray: str | None = None,
    fresh: bool = False,
    progress: Progress = silent,
) -> Result:
    """Run a study and write its results to the folder `out`. Call it again to resume.

    `study` is a TOML file, a dictionary of the same settings, or a `Study`. `models` are audited as well as
    the study's own: see `ModelConfig.from_callable`. `confirm` is asked before a paid model is called with no
    budget. `ray` is a cluster's address, or "local". With `fresh`, every prompt is asked again, and the
    earlier answers stay in the journal unused.

    Raises `InputError` for bad input, and `IncompleteError` when answers are missing; the report then has
    the systems whose answers are all in.
    """
    out = Path(out or default_folder(study))
    source, study = study, load_study(study, models)
    if not (study.models or study.baselines.models or study.lists):
        raise InputError("the study has nothing to audit: add [[models]], baselines or [lists]")
    expected = [*saving.RESULTS, *(saving.ANSWER_FILES.values() if study.models else ())]
    with ExitStack() as stack:
        held = stack.enter_context(folder.holding(out, [source, *study.inputs], expected))
        setup = prepare(study, progress)
        matcher = Matcher(setup.split.catalog, setup.aliases) if study.models else None
        journal = stack.enter_context(Journal(out / folder.JOURNAL))
        if fresh:
            journal.start_afresh()
        _preflight(setup, journal, confirm)
        cluster = stack.enter_context(connect(ray)) if ray else None
        fitted = _fit(setup, cluster, progress)
        said = None
        if setup.interviewer and matcher:
            ask = partial(
                llm.ask,
                journal=journal,
                budget=study.budget,
                confirm=lambda plans: True,
                titles=setup.titles,
                progress=progress,
                generate=cluster.generate if cluster else None,
            )
            said = interview(setup, setup.interviewer, matcher, ask, journal, progress)
        result = _conclude(setup, fitted, said, journal, held, fresh, progress)
    if result.missing:
        raise _incomplete([*result.missing, f"What is complete is in {result.report}"], fresh)
    return result


def _preflight(setup: Setup, journal: Journal, confirm: Confirm | None) -> None:
    study = setup.study
    if setup.interviewer and study.matching.extractor:
        # Its calls can't be counted beforehand, so nobody can agree to their cost: only a budget will do.
        example = Request(messages(setup.interviewer.writer.extraction("")))
        llm.preflight(
            [(study.settled(study.matching.extractor), [example])],
            journal,
            budget=study.budget,
            titles=setup.titles,
        )
    jobs = [(calls.model, calls) for calls in setup.calls]
    llm.preflight(jobs, journal, budget=study.budget, confirm=confirm, titles=setup.titles)


def _fit(setup: Setup, cluster: Cluster | None, progress: Progress) -> dict[str, Fitted]:
    study, config = setup.study, setup.study.all_baselines
    spread = cluster.spread if cluster else None
    return {
        name: setup.retrievers.get(name)
        or baselines.fit(name, setup.split, config, study.seed, progress=progress, k=study.k, spread=spread)
        for name in config.models
    }


def _conclude(
    setup: Setup,
    fitted: dict[str, Fitted],
    said: Interviews | None,
    journal: Journal,
    held: RunFolder,
    fresh: bool,
    progress: Progress,
) -> Result:
    study, split, users = setup.study, setup.split, setup.users
    offered = {name: retrieval.offers(fitted[name], split, users, study) for name in setup.retrievers}
    found = evidence.merge(
        said.evidence if said else Evidence(),
        *setup.imported.values(),
        *(_ranking(model, users, study.k) for model in fitted.values()),
        *(retrieval.random_pick(name, frame, users, study) for name, frame in offered.items()),
    )
    if said and not found.systems:
        raise _incomplete(said.missing, fresh)
    listed = setup.imported | (said.candidates if said else {})
    mended, curves = remedies.apply(study, split, users, fitted, listed, progress)
    found = evidence.merge(found, mended)
    settings = _settings(study, journal)
    audit = assess(
        found,
        split,
        users,
        k=study.k,
        seed=study.seed,
        filtered=study.filtered,
        settings=settings,
        progress=progress,
    )
    notes = [note for model in fitted.values() for note in model.notes]
    audit = replace(
        audit,
        tuning=[
            Tuning(m.name, m.settings, m.validation_ndcg, m.trials) for m in fitted.values() if m.settings
        ],
        remedies=curves,
        method=replace(audit.method, notes=list(dict.fromkeys(notes))),
    )
    if said:
        audit = _with_models(audit, setup, said, offered)
    stale = (
        [name for name in said.only_replayed if not (said.fetched and held.is_resuming(name))] if said else []
    )
    about = {
        "command": "run",
        "filtered": study.filtered,
        "missing": said.missing if said else [],
        "only_replayed": [*stale, *(curve.system for curve in curves if curve.base in stale)],
        "study": study.model_dump(mode="json"),
        "study_folder": str(study.folder),
        "models": said.models if said else {},
        "baselines": {name: model.settings for name, model in fitted.items()},
    }
    return saving.save(held, audit, split, found, about)


def _ranking(model: Fitted, users: pl.Series, k: int) -> Evidence:
    system = System(model.name, "control" if model.name == "random" else "baseline")
    return evidence.of_ranking(system, model.recommend(users, k), users)


def _with_models(audit: Audit, setup: Setup, said: Interviews, offered: dict[str, pl.DataFrame]) -> Audit:
    study = setup.study
    picks: list[Retrieval] = [
        retrieval.behaviour(system, variant.retrieval, said.evidence.lists, offered[variant.retrieval], study)
        for model in study.models
        for system, variant in study.variants(model).items()
        if variant.retrieval in offered and system in audit.kinds
    ]
    return replace(
        audit,
        factors=_factors(study, audit.evaluation),
        counterfactual=_counterfactual(setup, said.counterfactual),
        costs=said.costs,
        retrieval=picks,
        missing=said.unscored,
        data=replace(audit.data, notes=[*audit.data.notes, *said.notes]),
    )


def _factors(study: Study, evaluation: Evaluation) -> Factors | None:
    """The factors that vary. The sequential ones go together, since one table lays out all three."""
    varied = [factor for factor, levels in study.prompts.factors().items() if len(levels) > 1]
    sequential = ["profile", "shots", "demographics"]
    shown = dict.fromkeys(varied + sequential if set(varied) & set(sequential) else varied)
    scored = set(evaluation.systems["system"])
    rows = [
        (system, factor, str(level).lower() if isinstance(level, bool) else str(level))
        for model in study.models
        for system, variant in study.variants(model).items()
        for factor, level in [
            ("model", model.name),
            *((factor, getattr(variant, factor)) for factor in shown),
        ]
        if system in scored and (factor != "model" or len(study.models) > 1)
    ]
    if not rows:
        return None
    levels = pl.DataFrame(rows, ["system", "factor", "level"], orient="row")
    return Factors(levels, metrics.factor_effects(evaluation, levels))


def _counterfactual(setup: Setup, readings: Readings) -> Counterfactual | None:
    if readings.answers.is_empty():
        return None
    return metrics.counterfactual(
        evidence.lists_of(readings, "attribute", "value"),
        setup.split,
        users=setup.users,
        k=setup.study.k,
        statuses=evidence.statuses_of(readings, "attribute", "value"),
        as_shown=() if setup.study.filtered else setup.study.llm_systems(),
        seed=setup.study.seed,
    )


def _settings(study: Study, journal: Journal) -> dict[str, object]:
    config, prompts = study.data, study.prompts
    shares = "/".join(f"{100 * ratio:g}" for ratio in config.ratios)
    made = config.split if config.split == "leave-last-out" else f"{config.split}, {shares} of each user"
    settings: dict[str, object] = {"Split": "given as files" if config.is_ready_split else made}
    if study.models:
        settings["Repeats"] = study.repeats
        settings["History shown"] = (
            f"up to {', '.join(map(str, prompts.history))} items ({', '.join(prompts.profile)})"
        )
    if spent := journal.spent():
        settings["Spent in this folder"] = llm.dollars(spent)
    if study.all_baselines.models:
        settings["Baseline tuning"] = study.baselines.tune
    return settings


def _incomplete(missing: Sequence[str], fresh: bool) -> IncompleteError:
    again = "the same command, without --fresh," if fresh else "the same command"
    return IncompleteError(
        f"the run is incomplete. {'. '.join(missing)}. Once that is mended, {again} fetches the rest."
    )
