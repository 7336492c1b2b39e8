"""How well an attribute can be read from what a system holds or shows, by attackers that it has never met."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse

from recaudit.errors import InputError
from recaudit.metrics.arrays import Ints, divide, row_shares
from recaudit.metrics.auc import auc_interval
from recaudit.metrics.audience import HAS_YEAR, NOVELTY, YEAR, Audience
from recaudit.metrics.intervals import ALPHA, Estimate
from recaudit.metrics.results import LEAKAGE, Attack, Evaluation, Leakage, metric_table, stack
from recaudit.metrics.significance import holm
from recaudit.progress import Progress, silent

FEWEST_USERS = 10
"""A value is attacked if this many have it among the fitting users, and as many among the test users."""

MOST_VALUES = 30
MOST_AUDITED_USERS = 6000


def attack(
    features: Any, labels: ArrayLike, fit: ArrayLike, test: ArrayLike, *, seed: int = 0, thorough: bool = True
) -> Attack:
    """The best macro AUC on the `test` rows of a linear, an MLP and a tree attacker trained on `fit`.

    `features` is dense or sparse, with a row for each of `labels`; None is a blank, and is left out. An AUC
    under 0.5 counts as its mirror image. The interval and the p-value allow for taking the best of three.
    """
    values = pl.Series([_text(label) for label in np.asarray(labels, object)], dtype=pl.String)
    features = sparse.csr_array(features) if sparse.issparse(features) else np.asarray(features)
    if features.ndim != 2 or features.shape[0] != len(values):
        raise InputError(f"the features are {features.shape} for {len(values)} labels: give a row a user")
    if not np.isfinite(features.data if sparse.issparse(features) else features).all():
        raise InputError("the features hold NaN or infinity: give a finite number in every cell")
    fit, test = (np.arange(len(values))[np.asarray(rows)] for rows in (fit, test))
    if np.intersect1d(fit, test).size:
        raise InputError("some users are among both the fitting and the test users: keep the two apart")
    classes, rare = _classes(values, fit, test)
    fit, test = fit[classes[fit] >= 0], test[classes[test] >= 0]
    count = int(classes.max(initial=-1)) + 1
    if count < 2:
        note = f"too few users: two values need {FEWEST_USERS} users each to learn from, and to test on"
        return Attack(users=len(test), classes=count, note=note)

    from recaudit.metrics.attackers import guesses  # scikit-learn takes a second to import

    scores = guesses(features[fit], classes[fit], features[test], seed, thorough)
    judged = {name: auc_interval(found, classes[test], len(scores)) for name, found in scores.items()}
    aucs, lows, highs, ps = zip(*judged.values(), strict=True)
    return Attack(
        auc=max(aucs),
        low=max(lows),
        high=max(highs),
        p_value=min(ps),
        attacker=list(judged)[int(np.argmax(aucs))],
        by_attacker=dict(zip(judged, aucs, strict=True)),
        users=len(test),
        classes=count,
        note=f"users whose value is too rare to attack are left out: {rare:,}" if rare else None,
    )


def _text(label: object) -> str | None:
    """None for a blank, which is an empty text, None, NaN or pandas' NA."""
    missing = not isinstance(label, str) and str(label) in ("None", "nan", "<NA>")
    return None if missing else str(label).strip() or None


def _classes(labels: pl.Series, fit: Ints, test: Ints) -> tuple[Ints, int]:
    """Each user's class, or -1 if blank or rare, and how many users have a rare value."""
    ranks = labels.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    sizes = np.array([np.bincount(ranks[rows], minlength=ranks.max(initial=0) + 1) for rows in (fit, test)])
    sizes[:, 0] = 0
    commonest = np.argsort(-sizes.sum(axis=0), kind="stable")[:MOST_VALUES]
    kept = commonest[sizes[:, commonest].min(axis=0) >= FEWEST_USERS]
    class_of = np.full(sizes.shape[1], -1)
    class_of[kept] = np.arange(len(kept))
    return class_of[ranks], int(sizes[:, class_of < 0].sum())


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
