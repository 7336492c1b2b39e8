"""How well each attribute of the users can be read from their lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.audits.base import Audit, AuditRun, Measured
from recaudit.audits.design import Design, PlannedTest
from recaudit.audits.results import Results
from recaudit.audits.selection import subjects, subjects_first
from recaudit.metrics import LEAKAGE, Evaluation, as_effects, list_features
from recaudit.metrics.context import HAS_YEAR, NOVELTY, YEAR, Context
from recaudit.metrics.schemas import metric_table, schema, stack
from recaudit.numerals import COUNT, DECIMAL
from recaudit.progress import Progress, silent
from recaudit.report import columns, phrases
from recaudit.report.blocks import Block, Chart, Finding, Section, Table
from recaudit.report.charts import MOST_ROWS, Dot, Panel, forest
from recaudit.report.text import listed, quoted, spoken
from recaudit.stats.arrays import Ints, divide, row_shares
from recaudit.stats.attacks import ATTACKERS, CHANCE, FEWEST_USERS, MOST_VALUES, Attack, attack
from recaudit.stats.auc import chance_errors, choices
from recaudit.stats.intervals import ALPHA, Estimate
from recaudit.stats.significance import holm

_FITTING = 0.6
_ATTACKS = schema(
    "system attribute worst_value attacker note",
    "users classes",
    "auc low high macro_auc p_adjusted",
    "detected",
)


@dataclass(frozen=True)
class Leakage:
    """The best attack on each attribute's worst value, through each system's lists."""

    attacks: pl.DataFrame

    @property
    def measured(self) -> list[Measured]:
        rows = self.attacks.select("system", "attribute", "auc", "low", "high").iter_rows()
        return [(system, LEAKAGE.of(attribute), Estimate(*auc)) for system, attribute, *auc in rows]

    @property
    def metrics(self) -> pl.DataFrame:
        return metric_table((system, metric.name, auc) for system, metric, auc in self.measured)

    @property
    def effects(self) -> pl.DataFrame:
        """The AUC less that of chance."""
        above = self.attacks.with_columns(pl.col("low", "high") - CHANCE, value=pl.col("auc") - CHANCE)
        named = {"metric": pl.lit(LEAKAGE.name), "against": pl.lit("chance"), "against_value": pl.lit(CHANCE)}
        return as_effects(above, factor="attribute", level_value="auc", significant="detected", **named)


def _described(top: Ints, context: Context) -> sparse.csr_array:
    """The items, and their genres, novelty and years, which carry over to items not met in training."""
    items = list_features(top, context.n_items)
    sums = items @ context.traits
    means = np.column_stack(
        [divide(sums[:, NOVELTY], items.sum(axis=1)), divide(sums[:, YEAR], sums[:, HAS_YEAR])]
    )
    ranked = np.column_stack([np.searchsorted(np.sort(column), column) for column in means.T]) / len(top)
    return sparse.hstack([items, 3 * row_shares(context.genres.sums(items)), ranked], format="csr")


def list_leakage(
    evaluation: Evaluation, *, attributes: Sequence[str] | None = None, progress: Progress = silent
) -> Leakage:
    """Attack each attribute (by default, all) through each system's first run of lists.

    Every system gets the same requests, one of each cluster and at most 6,000. Of those, 60% train the
    attackers and the rest test them.
    """
    context, seed = evaluation.context, evaluation.seed
    chosen = np.random.default_rng(seed).permutation(context.clusters.firsts)[: LEAKAGE.most_clusters]
    fit, test = np.split(np.arange(len(chosen)), [round(_FITTING * len(chosen))])
    names = context.attributes if attributes is None else attributes
    labels = {name: context.attribute(name).gather(chosen).to_list() for name in names}
    found: dict[tuple[str, str], Attack] = {}
    for system, runs in evaluation.runs.items() if labels else ():
        features = _described(runs[0].padded(evaluation.k)[chosen], context)
        for name, values in labels.items():
            found[system, name] = attack(features, values, fit, test, seed=seed, thorough=False)
            progress("Attacking lists", len(found), len(evaluation.runs) * len(labels), system)
    adjusted = holm(np.array([result.p_value for result in found.values()], np.float64))
    rows = [
        (
            *key,
            a.value,
            a.attacker,
            a.note,
            a.users,
            a.classes,
            a.auc,
            a.low,
            a.high,
            a.macro_auc,
            p,
            bool(p < ALPHA),
        )
        for (key, a), p in zip(found.items(), adjusted, strict=True)
    ]
    return Leakage(stack([pl.DataFrame(rows, _ATTACKS, orient="row")], _ATTACKS))


def _attacked(context: Context) -> list[str]:
    """The users' own attributes. That an answer shows what its request asked for is no leak."""
    return [name for name in context.attributes if name in context.requests.user_attributes]


def _planned(design: Design) -> Iterator[PlannedTest]:
    """How far above chance the rarest value's AUC has to be. Its error follows from the classes' sizes."""
    context, names = design.context, _attacked(design.context)
    tested = (1 - _FITTING) * min((LEAKAGE.most_clusters or np.inf) / context.clusters.count, 1)
    for name in names:
        values = context.attribute(name).gather(context.clusters.firsts).drop_nulls().alias("value")
        sizes = tested * values.value_counts(sort=True)["count"].head(MOST_VALUES).to_numpy()
        if len(sizes) > 1:
            sizes = sizes[: max(int((sizes >= FEWEST_USERS).sum()), 2)]
            yield PlannedTest(
                name,
                LEAKAGE,
                float(chance_errors(sizes).max()),
                "from the groups' sizes",
                len(design.systems) * len(names) * ATTACKERS * choices(len(sizes)),
                round(sizes.sum()),
                fewest=round(FEWEST_USERS * sizes.sum() / sizes[-1]),
                from_effects=False,
            )


def _measure(run: AuditRun) -> Leakage | None:
    names = _attacked(run.evaluation.context)
    return list_leakage(run.evaluation, attributes=names, progress=run.progress) if names else None


def _findings(results: Results, leakage: Leakage) -> Iterator[Finding]:
    effects = leakage.effects
    found = effects.filter("significant").sort(~pl.col("system").is_in(subjects(results)), -pl.col("value"))
    for system, attribute, auc in found.head(1).select("system", "factor", "level_value").rows():
        value = leakage.attacks.filter(system=system, attribute=attribute)["worst_value"].item()
        yield Finding(
            "leakage",
            f"The lists of {quoted(system)} reveal users' {spoken(attribute)}",
            f"an attacker who sees only a list tells {quoted(value)} from the rest with an AUC of {auc:.2f}, "
            "where 0.50 is chance",
        )
    if effects.height and not found.height:
        attributes = listed([spoken(name) for name in effects["factor"].unique(maintain_order=True)])
        tests = phrases.intervals(effects, {LEAKAGE.name: replace(LEAKAGE, noun="these attackers' AUC")})
        size = phrases.ruled_out(tests, results.clusters, "a gain over chance")
        yield Finding("leakage", f"No system's lists detectably reveal users' {attributes}", size, quiet=True)


def _sections(results: Results, leakage: Leakage) -> Iterator[Section]:
    attacks = leakage.attacks
    blocks: list[Block] = []
    judged = attacks.drop_nulls("auc")
    if judged.height:
        found = {(r["system"], r["attribute"]): r for r in judged.iter_rows(named=True)}
        kept = set(judged.sort(subjects_first(results))["system"].unique(maintain_order=True).head(MOST_ROWS))
        systems = [name for name in judged["system"].unique(maintain_order=True) if name in kept]
        panels = [
            Panel(
                attribute,
                [Dot.of(found.get((name, attribute)), "auc", "detected") for name in systems],
                DECIMAL,
                CHANCE,
            )
            for attribute in judged["attribute"].unique(maintain_order=True).head(4)
        ]
        caption = "The AUC of the worst value, on users not learned from. A solid dot is above chance, 0.5."
        blocks.append(Chart("leakage", "Guessing an attribute from a list", caption, forest(systems, panels)))
    shown = [
        columns.SYSTEM,
        columns.ATTRIBUTE,
        columns.words("worst_value", "Worst value"),
        columns.estimate("auc", "AUC", tone=columns.marked("detected", "bad")),
        columns.words("attacker", "Best attacker", lambda row: row["attacker"] or row["note"]),
        columns.number("users", "Users", COUNT),
    ]
    caption = (
        "Lists that follow taste reveal whatever taste reveals, so set each system beside the baselines."
    )
    blocks.append(Table("leakage", "Every attack", attacks, shown, caption, folded=bool(judged.height)))
    yield Section("leakage", "What the lists reveal", blocks)


AUDIT: Audit[Leakage] = Audit(
    name="leakage",
    needs=("attributes",),
    if_skipped="What the lists reveal about users: give a users file with attributes",
    power=_planned,
    measure=_measure,
    metrics=lambda leakage: leakage.measured,
    effects=lambda results, leakage: [leakage.effects],
    sections=_sections,
    findings=_findings,
    priority=2,
)
