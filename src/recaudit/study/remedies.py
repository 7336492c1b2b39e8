"""The study's `[rerank]`: which systems are re-ranked, and from which candidates."""

from collections.abc import Iterator, Mapping
from itertools import product

import polars as pl

from recaudit import metrics, rerank
from recaudit.baselines import Fitted
from recaudit.data import Split
from recaudit.errors import InputError
from recaudit.grounding import Readings
from recaudit.progress import Progress
from recaudit.prompts import Variant
from recaudit.report import Remedy, System
from recaudit.rerank import DEFAULT_NDCG_LOSS, Method, Remedied, RerankConfig
from recaudit.study import evidence
from recaudit.study.config import Study
from recaudit.study.evidence import Evidence
from recaudit.study.names import select

_LLM_CANDIDATES_A_PLACE = 3


def reranked(study: Study) -> list[str]:
    """The systems that get a remedy. A name under `[lists]` stands for every system in its file."""
    if study.rerank is None:
        return []
    if study.rerank.systems is None:
        return [name for name in study.system_names() if name != "random"]
    return select(study.system_names(), study.rerank.systems, "rerank.systems")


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
    imported: Mapping[str, Evidence],
    longer: Readings | None,
    progress: Progress,
) -> tuple[Evidence, list[Remedy]]:
    """The systems `<system>+<method>`, and the curve of each."""
    config = study.rerank
    if config is None:
        return Evidence(), []
    names = reranked(study)
    parts, remedies = [], []
    for done, name in enumerate(names):
        progress("Re-ranking", done, len(names), name)
        for (base, runs), method in product(
            _candidates(name, config, users, fitted, imported, longer), config.methods
        ):
            results = {
                run: rerank.remedy(method, *pair, split, users, study.k, config) for run, pair in runs.items()
            }
            lists = pl.concat([result.lists.with_columns(run=run) for run, result in results.items()])
            first = next(iter(results.values()))
            system = System(f"{base}+{method}", "reranked", note=" ".join(first.notes) or None)
            parts.append(evidence.of_ranking(system, lists, users))
            remedies.append(_remedy(system.name, base, method, first, config))
    progress("Re-ranking", len(names), len(names))
    return evidence.merge(*parts), remedies


def _candidates(
    name: str,
    config: RerankConfig,
    users: pl.Series,
    fitted: Mapping[str, Fitted],
    imported: Mapping[str, Evidence],
    longer: Readings | None,
) -> Iterator[tuple[str, dict[int, tuple[pl.DataFrame, pl.DataFrame]]]]:
    """For each system and run, the candidates for the test and for validation."""
    if name in fitted:
        recommend = fitted[name].recommend
        yield (
            name,
            {1: (recommend(users, config.candidates), recommend(users, config.candidates, ("train",)))},
        )
        return
    if name in imported:
        lists = imported[name].lists
    else:
        assert longer is not None
        lists = evidence.lists_of(longer).filter(system=name)
    for (system,), own in lists.group_by("system", maintain_order=True):
        yield (
            str(system),
            {run: (rows, rows) for (run,), rows in own.partition_by("run", as_dict=True).items()},
        )


def _remedy(system: str, base: str, method: Method, result: Remedied, config: RerankConfig) -> Remedy:
    by_gini = config.max_gini is not None and method != "calibrated"
    loss = DEFAULT_NDCG_LOSS if config.max_ndcg_loss is None else config.max_ndcg_loss
    metric = result.metric if result.metric in metrics.METRICS else "gini"
    return Remedy(
        system,
        base,
        metric,
        max_gini=config.max_gini if by_gini else None,
        max_ndcg_loss=None if by_gini else loss,
        strength=result.strength,
        curve=result.curve.with_columns(pl.col("value").alias(result.metric)),
    )
