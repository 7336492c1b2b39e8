"""`recaudit run`: a study, from its data to its report."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from recaudit import llm
from recaudit.cluster import connect
from recaudit.errors import IncompleteError, InputError
from recaudit.llm import Confirm, Journal, ModelConfig
from recaudit.progress import Progress, silent
from recaudit.runs import folder
from recaudit.runs.result import Result
from recaudit.study import saving
from recaudit.study.config import Study
from recaudit.study.pipeline import gather
from recaudit.study.setup import prepare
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
    if not study.system_names():
        raise InputError("the study has nothing to audit: add [[models]], baselines, [answers] or [lists]")
    expected = [*saving.RESULTS, saving.ANSWERS] if study.models else saving.RESULTS
    with ExitStack() as stack:
        held = stack.enter_context(folder.holding(out, [source, *study.inputs], expected))
        cluster = stack.enter_context(connect(ray)) if ray else None
        job, asker = prepare(study, progress, cluster.spread if cluster else None)
        journal = stack.enter_context(Journal(out / folder.JOURNAL))
        if fresh:
            journal.start_afresh()
        if asker:
            asker.connect(journal, study.budget, confirm, cluster.generate if cluster else None, progress)
        found = gather(job, progress)
        if found.evaluation is None:
            raise _incomplete([*job.transcript.failures, *found.unscored], fresh)
        tunings = found.measurements["tuning"]
        about = {
            "command": "run",
            "study": study.model_dump(mode="json"),
            "study_folder": str(study.folder),
            "models": job.transcript.models,
            "baselines": {one.system: one.settings for one in tunings},
        }
        result = saving.save(held, job, found, _settings(study, journal), about)
    if result.missing:
        raise _incomplete([*result.missing, f"What is complete is in {result.report}"], fresh)
    return result


def _settings(study: Study, journal: Journal) -> dict[str, object]:
    config, prompts = study.data, study.prompts
    shares = "/".join(f"{100 * ratio:g}" for ratio in config.ratios)
    made = config.split if config.split == "leave-last-out" else f"{config.split}, {shares} of each user"
    settings = study.requests.described
    if config.has_interactions:
        settings["Split"] = "given as files" if config.is_ready_split else made
    if study.models:
        settings["Repeats"] = study.repeats
    if study.models and config.has_interactions and not study.requests.file:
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
        f"the run is incomplete. {'. '.join(missing)}. "
        f"Unless told otherwise above, mend that, and {again} fetches the rest."
    )
