"""The study's `[rerank]`: which systems are re-ranked, and from which candidates."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import polars as pl

from recaudit import rerank
from recaudit.baselines import Fitted
from recaudit.data import Split
from recaudit.errors import InputError
from recaudit.progress import Progress
from recaudit.prompts import Variant
from recaudit.report import Remedy, System
from recaudit.rerank import DEFAULT_NDCG_LOSS, Method, Remedied, RerankConfig
from recaudit.study import evidence
from recaudit.study.config import Study
from recaudit.study.evidence import Evidence
from recaudit.study.names import select
from recaudit.study.retrieval import ALL_SEEN, TRAINED_ON

VALIDATION_RUN = 0
"""The run of a longer list that was asked for validation alone. Those for the test count from 1."""

_LLM_CANDIDATES_A_PLACE = 3

_Pools = Iterator[tuple[str, dict[int, tuple[pl.DataFrame, pl.DataFrame]]]]
"""For each system and run, the candidates for the test and for validation."""


def reranked(study: Study) -> list[str]:
    """The systems that get a remedy. A name under `[lists]` stands for every system in its file."""
    if study.rerank is None:
        return []
    if study.rerank.systems is None:
        return [name for name in study.system_names() if name != "random"]
    return select(study.system_names(), study.rerank.systems, "rerank.systems")


def needs_validation(study: Study) -> bool:
    """Whether a re-ranker reads the validation labels. Only `exposure` under a cap on Gini does not."""
    config = study.rerank
    return config is not None and (config.max_gini is None or config.methods != ("exposure",))


def list_length(study: Study, variant: Variant) -> int:
    """How many items a model is asked for, to give the re-ranker a choice."""
    assert study.rerank is not None
    wanted = study.rerank.llm_candidates or _LLM_CANDIDATES_A_PLACE * study.k
    return wanted if variant.retrieval == "none" else min(wanted, study.prompts.candidates)


def check(study: Study, split: Split) -> None:
    if study.rerank is not None:
        rerank.check(study.rerank, split, study.k)
        if not reranked(study):
            raise InputError("[rerank] has no system to work on: add a model, a baseline or [lists]")


def apply(
    study: Study,
    split: Split,
    users: pl.Series,
    fitted: Mapping[str, Fitted],
    listed: Mapping[str, Evidence],
    progress: Progress,
) -> tuple[Evidence, list[Remedy]]:
    """The systems `<system>+<method>`, and the curve of each. `listed` has the longer lists of the rest."""
    config = study.rerank
    if config is None:
        return Evidence(), []
    names = [name for name in reranked(study) if name in fitted or name in listed]
    parts, remedies = [], []
    for done, name in enumerate(names):
        progress("Re-ranking", done, len(names), name)
        pools = _proposed(fitted[name], users, config) if name in fitted else _listed(listed[name])
        for (base, runs), method in product(pools, config.methods):
            results = {
                run: rerank.remedy(method, *pair, split, users, study.k, config) for run, pair in runs.items()
            }
            lists = pl.concat([result.lists.with_columns(run=run) for run, result in results.items()])
            first = next(iter(results.values()))
            system = System(f"{base}+{method}", "reranked", note=" ".join(first.notes) or None)
            part = evidence.of_ranking(system, lists, users)
            if name in listed:  # a refusal or a missing user is still one after re-ranking
                statuses = listed[name].statuses.filter(pl.col("run") != VALIDATION_RUN, system=base)
                part = replace(part, statuses=statuses.with_columns(system=pl.lit(system.name)))
            parts.append(part)
            remedies.append(_remedy(system.name, base, method, first, config))
    progress("Re-ranking", len(names), len(names))
    return evidence.merge(*parts), remedies


def _proposed(model: Fitted, users: pl.Series, config: RerankConfig) -> _Pools:
    test, validation = (model.recommend(users, config.candidates, seen) for seen in (ALL_SEEN, TRAINED_ON))
    yield model.name, {1: (test, validation)}


def _listed(found: Evidence) -> _Pools:
    """By the statuses, since a system that refused everything has no lists."""
    for (system,), answered in found.statuses.group_by("system", maintain_order=True):
        runs = {run: found.lists.filter(system=system, run=run) for run in answered["run"].unique().sort()}
        apart = runs.pop(VALIDATION_RUN, None)
        yield str(system), {run: (rows, rows if apart is None else apart) for run, rows in runs.items()}


def _remedy(system: str, base: str, method: Method, result: Remedied, config: RerankConfig) -> Remedy:
    by_gini = config.max_gini is not None and method != "calibrated"
    loss = DEFAULT_NDCG_LOSS if config.max_ndcg_loss is None else config.max_ndcg_loss
    return Remedy(
        system,
        base,
        result.metric,
        max_gini=config.max_gini if by_gini else None,
        max_ndcg_loss=None if by_gini else loss,
        strength=result.strength,
        curve=result.curve.with_columns(pl.col("value").alias(result.metric)),
    )
