"""How well an attribute can be read from what a system holds or shows, by attackers that it has never met."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.metrics.audience import HAS_YEAR, NOVELTY, YEAR, Audience
from recaudit.metrics.results import LEAKAGE, Evaluation, Leakage, metric_table, stack
from recaudit.progress import Progress, silent
from recaudit.stats.arrays import Ints, divide, row_shares
from recaudit.stats.attacks import Attack, attack
from recaudit.stats.intervals import ALPHA, Estimate
from recaudit.stats.significance import holm

MOST_AUDITED_USERS = 6000


def list_features(top: Ints, n_items: int) -> sparse.csr_array:
    """Lists (users × item codes, -1 in empty places) as features for `attack`: higher ranks weigh more."""
    rows, places = np.nonzero(top >= 0)
    weights = (1 - places / (2 * top.shape[1])).astype(np.float32)
    return sparse.csr_array((weights, (rows, top[rows, places])), shape=(len(top), n_items))


def _described(top: Ints, audience: Audience) -> sparse.csr_array:
    """The items, and their genres, novelty and years, which carry over to items not met in training."""
    items = list_features(top, audience.n_items)
    sums = items @ audience.traits
    means = np.column_stack(
        [divide(sums[:, NOVELTY], items.sum(axis=1)), divide(sums[:, YEAR], sums[:, HAS_YEAR])]
    )
    ranked = np.column_stack([np.searchsorted(np.sort(column), column) for column in means.T]) / len(top)
    return sparse.hstack([items, 3 * row_shares(audience.genres.sums(items)), ranked], format="csr")


def list_leakage(
    evaluation: Evaluation, *, attributes: Sequence[str] | None = None, progress: Progress = silent
) -> Leakage:
    """Attack each attribute (by default, all) through each system's first run of lists.

    Every system gets the same users: at most 6,000, of whom 60% train the attackers and the rest test them.
    """
    audience, seed = evaluation.audience, evaluation.seed
    chosen = np.random.default_rng(seed).permutation(audience.size)[:MOST_AUDITED_USERS]
    fit, test = np.split(np.arange(len(chosen)), [round(0.6 * len(chosen))])
    names = audience.attributes if attributes is None else attributes
    labels = {name: audience.attribute(name).gather(chosen).to_list() for name in names}
    found: dict[tuple[str, str], Attack] = {}
    for system, runs in evaluation.runs.items() if labels else ():
        features = _described(runs[0].padded(evaluation.k)[chosen], audience)
        for name, values in labels.items():
            found[system, name] = attack(features, values, fit, test, seed=seed, thorough=False)
            progress("Attacking lists", len(found), len(evaluation.runs) * len(labels), system)
    detected = holm(np.array([result.p_value for result in found.values()], np.float64)) < ALPHA
    rows = [
        (*key, a.attacker, a.note, a.users, a.classes, a.auc, a.low, a.high, bool(flag))
        for (key, a), flag in zip(found.items(), detected, strict=True)
    ]
    table = metric_table(
        (s, f"leakage:{name}", Estimate(a.auc, a.low, a.high)) for (s, name), a in found.items()
    )
    return Leakage(stack([pl.DataFrame(rows, LEAKAGE, orient="row")], LEAKAGE), table)
