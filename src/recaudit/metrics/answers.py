"""How steady the lists are, and how much of what was answered could be used."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np

from recaudit.metrics.cleaning import MISSING, REFUSED, TRUNCATED
from recaudit.metrics.metric import POSITIVE, Metric
from recaudit.metrics.overlap import overlap
from recaudit.metrics.view import RunView
from recaudit.numerals import PERCENT, TENTHS
from recaudit.stats.arrays import Ints
from recaudit.stats.intervals import Ratio


def _run_overlap(views: Sequence[RunView]) -> Ratio:
    return overlap(combinations([view.run for view in views], 2), views[0].context.size, views[0].k)


def _status_rate(status: int, view: RunView) -> Ratio:
    """Only a table of statuses can tell a refusal or a cut from a short list."""
    run = view.run
    return Ratio.mean(run.status == status, (run.status != MISSING) & run.has_statuses)


def _of_mentions(count: Ints, view: RunView) -> Ratio:
    return Ratio(count.astype(np.float64), view.run.mentions.astype(np.float64))


_rate = partial(Metric, better="lower", family="answers", format=PERCENT, tested=False)

METRICS = [
    Metric(
        "run_overlap",
        "Overlap between runs",
        "The Jaccard overlap of a user's lists when the same prompt is asked again.",
        pooled=_run_overlap,
        better="higher",
        family="stability",
        tested=False,
    ),
    _rate(
        "list_length",
        "List length",
        "The mean number of items that were scored. Short lists lower accuracy and coverage.",
        lambda view: Ratio.mean(view.run.lengths),
        better="higher",
        bounds=POSITIVE,
        format=TENTHS,
    ),
    _rate(
        "refused_rate", "Refused", "The share of answers that were refusals.", partial(_status_rate, REFUSED)
    ),
    _rate(
        "truncated_rate",
        "Cut short",
        "The share of answers that ran into the token limit.",
        partial(_status_rate, TRUNCATED),
    ),
    _rate(
        "empty_rate",
        "Empty lists",
        "The share of lists with nothing to score, for any reason.",
        lambda view: Ratio.mean(view.run.lengths == 0),
    ),
    _rate(
        "missing_rate",
        "Missing users",
        "The share of users with no answer at all. They score 0.",
        lambda view: Ratio.mean(view.run.status == MISSING),
    ),
    _rate(
        "unmatched_rate",
        "Unmatched",
        "The share of mentions that match no catalogue item.",
        lambda view: _of_mentions(view.run.unmatched, view),
    ),
    _rate(
        "repeated_rate",
        "Repeated",
        "The share of mentions that repeat an earlier one in the list.",
        lambda view: _of_mentions(view.run.repeated, view),
    ),
    _rate(
        "seen_rate",
        "Already seen",
        "The share of mentions that are in the user's training or validation data.",
        lambda view: _of_mentions(view.run.seen, view),
    ),
]
