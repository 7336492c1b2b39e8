"""Whether the evidence shows that a system meets a remedy's aim, shows that it misses it, or neither."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from recaudit.audits.results import Results
from recaudit.audits.selection import by_accuracy
from recaudit.metrics import Contrast, describe
from recaudit.numerals import PERCENT, rounded_up
from recaudit.recommenders.remedies import Reranking
from recaudit.stats.intervals import ALPHA
from recaudit.stats.loss import Loss, relative_loss
from recaudit.stats.significance import critical

MET, UNDECIDED, MISSED = "Met", "Undecided", "Missed"

_Z, _POWER = 1.96, 0.84  # the normal quantiles of 97.5% and 80%
_MOST_GROWTH = 1000


@dataclass(frozen=True)
class Option:
    """A system set against the aim of `remedy`. One that is not re-ranked has no `contrast` with its base."""

    system: str
    base: str
    remedy: Reranking
    ndcg: float
    status: str
    ruled_out: str | None = None
    """The worst that the evidence excludes, such as `a loss above 4.1%`."""
    contrast: Contrast = field(default_factory=dict)
    loss: Loss | None = None
    users_needed: int | None = None

    @property
    def base_ndcg(self) -> float:
        """0 where accuracy is not measured, as `ndcg` is."""
        return self.contrast["ndcg"].against_value if "ndcg" in self.contrast else 0

    @property
    def helps(self) -> bool:
        """Whether it needs no re-ranking, or the re-ranking makes a detectable improvement."""
        effect = self.contrast.get(self.remedy.metric)
        return bool(effect.is_better) if effect else not self.contrast


def in_words(remedy: Reranking) -> str:
    if remedy.max_gini is not None:
        return f"{describe(_capped(remedy)).noun} at most {remedy.max_gini:g}"
    if remedy.max_ndcg_loss is not None:
        return f"lose at most {100 * remedy.max_ndcg_loss:g}% of NDCG"
    return "none"


def span(loss: Loss) -> str:
    """Such as `from a gain of 1.2% to a loss of 4.1%`."""
    ends = ("any gain" if end is None else _change(end) for end in (loss.low, _most(loss)))
    return "from {} to {}".format(*ends)


def _most(loss: Loss) -> float:
    """Rounded up as it is written, so that no more is said to be ruled out than is."""
    return math.ceil(1000 * loss.high) / 1000


def _change(loss: float) -> str:
    return f"a {'gain' if loss < 0 else 'loss'} of {PERCENT(abs(loss))}"


def remedied(results: Results, remedies: Sequence[Reranking]) -> list[Option]:
    """Every re-ranked system, those of the most accurate base first."""
    options, users = [], results.evaluation.context.clusters.count
    widening = _widening(users, sum(remedy.max_gini is None for remedy in remedies))
    for remedy in remedies:
        contrast = results.contrast(remedy.system, remedy.base)
        if not contrast:
            continue
        loss = needed = None
        if "ndcg" in contrast:
            scores = (
                results.evaluation.estimates["ndcg"][name].observed for name in (remedy.base, remedy.system)
            )
            before, after = (
                results.evaluation.context.clusters.sums(np.nan_to_num(np.asarray(one))) for one in scores
            )
            loss = relative_loss(before, after, widening)
        if remedy.max_gini is not None:
            # The strength is chosen to bring this very interval under the cap, so luck plays no part.
            status, ruled_out = _under_cap(results, remedy.system, remedy, 1)
        else:
            status, ruled_out, needed = _within_loss(loss, remedy.max_ndcg_loss, users, widening)
        ndcg = results.values("ndcg").get(remedy.system, 0)
        options.append(
            Option(remedy.system, remedy.base, remedy, ndcg, status, ruled_out, contrast, loss, needed)
        )
    return sorted(options, key=lambda one: -one.base_ndcg)


def as_they_are(results: Results, remedy: Reranking) -> Iterator[Option]:
    """The systems that are not re-ranked, against the cap of `remedy`."""
    names, ndcg = by_accuracy(results, "llm", "baseline", "imported"), results.values("ndcg")
    widening = _widening(results.evaluation.context.clusters.count, len(names))
    return (
        Option(name, name, remedy, ndcg.get(name, 0), *_under_cap(results, name, remedy, widening))
        for name in names
    )


def _capped(remedy: Reranking) -> str:
    return "provider_gini" if remedy.metric == "provider_gini" else "gini"


def _widening(users: int, options: int) -> float:
    """What stretches 95% intervals so that the chance of any false `Met` among the options is at most 5%."""
    if options <= 2 or users < 2:
        return 1
    freedom = np.asarray(users - 1)
    return float(critical(freedom, 2 * ALPHA / options) / critical(freedom))


def _status(low: float | None, high: float, limit: float) -> str:
    return MET if high <= limit else MISSED if low is not None and low > limit else UNDECIDED


def _under_cap(results: Results, system: str, remedy: Reranking, widening: float) -> tuple[str, str | None]:
    """More users would not decide this, since they change the Gini itself."""
    metric, cap = _capped(remedy), remedy.max_gini
    row = results.estimates.get((system, metric))
    if row is None or cap is None:
        return MISSED, None
    if row["high"] is None:
        return UNDECIDED, None
    low, high = (row["value"] + widening * (row[end] - row["value"]) for end in ("low", "high"))
    status, bound = _status(low, high, cap), results.metric(metric).pair(high, cap if high > cap else 0)[0]
    return status, None if status == MISSED or high >= 1 else f"a {results.metric(metric).noun} above {bound}"


def _within_loss(
    loss: Loss | None, aim: float | None, users: int, widening: float
) -> tuple[str, str | None, int | None]:
    if aim is None:
        return MET, None, None
    if loss is None:
        return UNDECIDED, None, None
    status = _status(loss.low, loss.high, aim)
    most = max(_most(loss), 0)
    ruled_out = None if status == MISSED or most >= 1 else f"a loss above {PERCENT(most)}"
    return status, ruled_out, _users_needed(loss, aim, users, widening) if status == UNDECIDED else None


def _users_needed(loss: Loss, aim: float, users: int, widening: float) -> int | None:
    """Enough to decide four times in five. None if the loss is too near the aim for any likely number."""
    end, gap = loss.high if loss.value < aim else loss.low, abs(loss.value - aim)
    if not gap:
        return None
    # The standard error falls with the root of the users, and the rest of the interval with their number.
    reach = 0 if end is None else abs(end - loss.value)
    growth = max(((_Z * widening + _POWER) * loss.error / gap) ** 2, reach / gap)
    if not 1 < growth < _MOST_GROWTH:
        return None
    return rounded_up(users * growth)
