"""The area under the ROC curve, with its sampling error."""

import numpy as np

from recaudit.metrics.arrays import Floats, Ints


def _share_below(scores: Floats, others: Floats) -> Floats:
    ordered = np.sort(others)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (
        2 * len(others)
    )


def macro_auc(scores: Floats, labels: Ints) -> tuple[float, float]:
    """The mean over classes of each one's AUC against the rest, and its variance by DeLong's method."""
    classes = scores.shape[1]
    total, influence = 0.0, np.zeros(len(labels))
    for label in range(classes):
        member = labels == label
        inside, outside = scores[member, label], scores[~member, label]
        wins, losses = _share_below(inside, outside), _share_below(outside, inside)
        total += wins.mean()
        influence[member] += (wins - wins.mean()) / np.sqrt(len(wins) * max(len(wins) - 1, 1))
        influence[~member] -= (losses - losses.mean()) / np.sqrt(len(losses) * max(len(losses) - 1, 1))
    return float(total / classes), float(influence @ influence / classes**2)
