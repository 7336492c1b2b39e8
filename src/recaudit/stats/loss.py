"""The share of a score that a change loses, over the same clusters."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from recaudit.stats.arrays import Floats
from recaudit.stats.intervals import margins

_MOST_GAIN = 100.0


@dataclass(frozen=True)
class Loss:
    """1 is all of the score, and a gain is negative. `low` is None where no gain can be ruled out."""

    value: float
    low: float | None
    high: float
    error: float
    """The standard error, by the delta method, which holds with many clusters."""


def relative_loss(before: Floats, after: Floats, widening: float = 1) -> Loss | None:
    """1 - Σafter / Σbefore for scores of 0 or more, with a 95% interval stretched by `widening`.

    The interval is Fieller's: the losses L for which the mean of after - (1 - L) × before could be 0. So the
    noise in `before` counts too. That mean's interval is the one of `intervals`, whose added cluster loses or
    gains a typical score: a few hits that all stayed do not show that none can go. None if `before` is all 0.
    """
    scoring = (before > 0) | (after > 0)
    old, new = before[scoring].astype(np.float64), after[scoring].astype(np.float64)
    if not old.any():
        return None
    value, typical = float(1 - new.sum() / old.sum()), old @ old / old.sum()

    def spare(loss: float, end: int) -> float:
        """One end of the interval for what is kept beyond a share of 1 - `loss`."""
        kept = new - (1 - loss) * old
        residuals, added = kept - kept.mean(), np.array([-(1 - loss), 1]) * typical - kept.mean()
        squares = residuals * residuals
        reach = margins(np.array(len(kept)), squares.sum(), squares @ residuals, added)[end]
        return float(kept.mean() + widening * reach)

    high = optimize.brentq(spare, value, 1, (0,), 1e-6) if spare(value, 0) < 0 < spare(1, 0) else 1.0
    least = value - _MOST_GAIN
    low = optimize.brentq(spare, least, value, (1,), 1e-6) if spare(least, 1) < 0 < spare(value, 1) else None
    return Loss(value, low, high, float(np.linalg.norm(new - (1 - value) * old) / old.sum()))
