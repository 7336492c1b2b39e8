"""The area under the ROC curve of each value against the rest, and the worst of them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from recaudit.stats.arrays import Floats, Ints
from recaudit.stats.intervals import ALPHA


@dataclass(frozen=True)
class Worst:
    """The class that an attacker most surely tells from the rest, and bounds on the highest true AUC.

    It is the class with the highest lower bound. The highest estimate would be a rare class's noise: with 20
    classes of which the rarest have 10 users, an attacker who knows nothing would read about 0.7.
    """

    attacker: int
    label: int
    auc: float
    low: float
    high: float
    p_value: float
    aucs: Floats
    """Attackers × classes, mirrored."""
    macro: float
    """The best attacker's mean over the classes."""


def _share_below(scores: Floats, others: Floats) -> Floats:
    ordered = np.sort(others)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (
        2 * len(others)
    )


def class_aucs(scores: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Each class's AUC against the rest, and its variance by DeLong's method.

    `scores` is users × classes, and `labels` has each user's class, from 0.
    """
    aucs, variances = np.zeros((2, scores.shape[1]))
    for label in range(scores.shape[1]):
        inside, outside = scores[labels == label, label], scores[labels != label, label]
        wins, losses = _share_below(inside, outside), _share_below(outside, inside)
        aucs[label] = wins.mean()
        variances[label] = sum(part.var() / max(len(part) - 1, 1) for part in (wins, losses))
    return aucs, variances


def chance_errors(sizes: Floats) -> Floats:
    """Mann and Whitney's standard error of each class's AUC, for an attacker who knows nothing."""
    errors: Floats = np.sqrt((sizes.sum() + 1) / (12 * sizes * (sizes.sum() - sizes)))
    return errors


def choices(classes: int) -> int:
    """The AUCs that the worst is chosen from. Two classes have one between them."""
    return 1 if classes == 2 else classes


def worst_class(guesses: list[Floats], labels: Ints) -> Worst:
    """The worst over all attackers' `guesses` and all classes. Bounds and p-value allow for that choice."""
    signed, variances = map(np.array, zip(*(class_aucs(scores, labels) for scores in guesses), strict=True))
    aucs, tests = np.maximum(signed, 1 - signed), len(guesses) * choices(signed.shape[1])
    # Wilson's interval, for the number of trials that would give this variance, stays honest near 1. A rare
    # class whose users all happen to tie shows no variance, so the trials are at most those of chance.
    sizes = np.bincount(labels).astype(np.float64)
    trials = np.divide(
        aucs * (1 - aucs), variances, out=np.full_like(aucs, np.inf), where=variances > 1e-15
    ).clip(max=0.25 / chance_errors(sizes) ** 2)
    trials = np.where(aucs == 1, np.minimum(sizes, len(labels) - sizes), trials)
    pull = special.ndtri(ALPHA / 2 / tests) ** 2 / trials
    centre, reach = aucs + pull / 2, np.sqrt(pull * (aucs * (1 - aucs) + pull / 4))
    lows, highs = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    attacker, label = map(int, np.unravel_index(lows.argmax(), lows.shape))
    if len(sizes) == 2:  # they share one AUC, so the rarer is named
        label = int(sizes.argmin())
    p = 2 * tests * special.ndtr(-((2 * aucs - 1) * np.sqrt(trials)).max())
    low, high = np.clip([lows.max(), max(highs.max(), aucs.max())], 0.5, 1).tolist()
    macro = 0.5 + np.abs(signed.mean(1) - 0.5).max()
    return Worst(
        attacker, label, float(aucs[attacker, label]), low, high, min(float(p), 1), aucs, float(macro)
    )
