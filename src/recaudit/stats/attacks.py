"""How well a label can be read from features, by attackers that have never met them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy import sparse

from recaudit.errors import InputError
from recaudit.stats.arrays import Ints
from recaudit.stats.auc import worst_class

CHANCE = 0.5
"""The AUC of an attacker who learns nothing."""

FEWEST_USERS = 10
"""A value is attacked if this many have it among the fitting users, and as many among the test users."""

MOST_VALUES = 30
ATTACKERS = 3


@dataclass(frozen=True)
class Attack:
    """How well the best freshly trained attacker reads an attribute's worst `value`.

    `by_attacker` is for that value, and `by_value` has each value's best. `macro_auc` is the best mean over
    the values, which papers report. Without an AUC, `note` says why.
    """

    auc: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    attacker: str | None = None
    by_attacker: Mapping[str, float] = field(default_factory=dict)
    users: int = 0
    classes: int = 0
    note: str | None = None
    value: str | None = None
    by_value: Mapping[str, float] = field(default_factory=dict)
    macro_auc: float | None = None


def attack(
    features: Any, labels: ArrayLike, fit: ArrayLike, test: ArrayLike, *, seed: int = 0, thorough: bool = True
) -> Attack:
    """The worst value's AUC on the `test` rows, by a linear, an MLP and a tree attacker trained on `fit`.

    `features` is dense or sparse, with a row for each of `labels`; None is a blank, and is left out. An AUC
    under 0.5 counts as its mirror image. The interval and the p-value allow for both choices.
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

    from recaudit.stats.attackers import guesses  # scikit-learn takes a second to import

    scores = guesses(features[fit], classes[fit], features[test], seed, thorough)
    worst = worst_class(list(scores.values()), classes[test])
    names = values.gather(test[np.unique(classes[test], return_index=True)[1]]).to_list()
    return Attack(
        auc=worst.auc,
        low=worst.low,
        high=worst.high,
        p_value=worst.p_value,
        attacker=list(scores)[worst.attacker],
        by_attacker=dict(zip(scores, worst.aucs[:, worst.label].tolist(), strict=True)),
        value=names[worst.label],
        by_value=dict(zip(names, worst.aucs.max(0).tolist(), strict=True)),
        macro_auc=worst.macro,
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
