"""A re-ranker applied to a study's system: its strength chosen for an aim, and its curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data import Part, Split, codes
from recaudit.errors import InputError
from recaudit.metrics import exposure_counts, gini, ndcg, ndcg_by_user
from recaudit.rerank.batch import groups_of
from recaudit.rerank.calibration import Calibration, classes_of
from recaudit.rerank.config import DEFAULT_NDCG_LOSS, Method, Over, RerankConfig
from recaudit.rerank.pool import Floats, Ints, Pool, make_pool
from recaudit.rerank.problems import Problem, at_most, climb
from recaudit.rerank.sharing import Exposure, TwoSided, units_of

_FEWEST_HITS = 10  # validation users with a hit, below which a loss of accuracy can't be told
_SURE = 1.645  # one-sided 95%
_PRIOR_USERS = 30  # a group's level counts as the mean's until it has about this many users
_CURVE_POINTS = 21

CURVE = pl.Schema(
    {
        "strength": pl.Float64(),
        "ndcg": pl.Float64(),
        "gini": pl.Float64(),
        "value": pl.Float64(),
        "chosen": pl.Boolean(),
    }
)


@dataclass(frozen=True)
class Remedied:
    """A system's lists after re-ranking, and what that did."""

    lists: pl.DataFrame
    """`user_id`, `rank` and `item_id`."""
    strength: float
    metric: str
    """What the method lowers, and the curve's `value` measures."""
    aim: str
    """The aim in words."""
    met: bool
    """Whether the aim holds on the test part."""
    curve: pl.DataFrame
    """In the `CURVE` schema: test NDCG, item Gini and `metric`, from strength 0 upwards."""
    notes: tuple[str, ...]


def check(config: RerankConfig, split: Split, k: int = 10) -> None:
    """Refuse settings that the data can't serve, before anything is trained or paid for."""
    if min(config.candidates, config.llm_candidates or k + 1) <= k:
        raise InputError(f"[rerank] needs more candidates than k = {k}: raise candidates or llm_candidates")
    for method in config.methods:
        if method == "calibrated":
            classes_of(split.catalog, np.ones(split.catalog.height), config.calibrate)
        else:
            units_of(split.catalog, _over(method, config, split))
        if method == "two_sided":
            _groups(split, config.group, split.user_ids)


def remedy(
    method: Method,
    test: Any,
    validation: Any,
    split: Split,
    users: pl.Series,
    k: int = 10,
    config: RerankConfig | None = None,
) -> Remedied:
    """Re-rank the `test` candidates of `users` for the aim in `config`. Test labels only draw the curve.

    Candidates have `user_id`, `item_id`, and `score` or else `rank`. Those for `validation` may hold the
    users' validation items; None will do for an aim on exposure. Seen items are dropped here.
    """
    config = config or RerankConfig()
    rows = split.user_codes(users)
    if (rows < 0).any():
        raise InputError(f"the user {users.filter(rows < 0)[0]!r} has no interactions: leave them out")

    def pool_of(candidates: Any, *seen: Part) -> Pool:
        had = None if split.repeat_consumption else split.matrix(*seen)[rows]
        return make_pool(candidates, split.item_ids, k, user_ids=users, seen=had)

    pool, labels = pool_of(test, "train", "valid"), split.matrix("valid")[rows]
    trial = None if validation is None else pool_of(validation, "train")
    before = np.full(len(users), np.nan)
    if trial is not None:
        before[:] = ndcg_by_user(trial.top(trial.plain), labels)
    problem = _problem(method, pool, split, config, before)
    notes = []
    if (np.diff(pool.starts) <= k).all():
        notes.append(f"No user has more than {k} candidates, so there is nothing to choose from.")
    by_gini = config.max_gini if method != "calibrated" else None
    loss = DEFAULT_NDCG_LOSS if config.max_ndcg_loss is None else config.max_ndcg_loss
    choice = None
    if by_gini is not None:
        assert isinstance(problem, Exposure)
        strength, choice = _surely_under(problem, by_gini)
    elif trial is not None and (before > 0).sum() >= _FEWEST_HITS:
        strength = _affordable(_problem(method, trial, split, config, before), labels, before, loss)
    else:
        least = (1 - loss) * pool.worth(pool.plain).sum()
        strength = max(one for one, step in climb(problem) if pool.worth(step).sum() >= least)
        notes.append(
            f"Fewer than {_FEWEST_HITS} users have a validation hit, so the strength limits the loss of the "
            "system's own scores, not of NDCG."
        )
    held_out, points = split.matrix("test")[rows], {}
    for rung, (one, step) in enumerate(climb(problem)):
        if one == strength and choice is None:
            choice = step
        if rung % (problem.rungs // _CURVE_POINTS) == 0:
            points[one] = _point(problem, step, held_out)
    assert choice is not None  # an aim on accuracy picks one of the climb's strengths
    points[strength] = _point(problem, choice, held_out)
    curve = pl.DataFrame(
        [(one, *points[one], one == strength) for one in sorted(points)], CURVE, orient="row"
    )
    plain, chosen = curve.row(0, named=True), curve.row(by_predicate=pl.col("chosen"), named=True)
    if by_gini is None:
        aim, met = f"lose at most {loss * 100:g}% of NDCG", chosen["ndcg"] >= (1 - loss) * plain["ndcg"]
    else:
        aim = f"{'Gini' if problem.metric == 'gini' else 'provider Gini'} at most {by_gini:g}"
        met = chosen["value"] <= by_gini
        if not met:
            notes.append("The aim is out of reach: it takes more candidates, or more users to show items to.")
    return Remedied(
        pool.lists(choice), strength, problem.metric, aim, met, curve.fill_nan(None), tuple(notes)
    )


def _problem(method: Method, pool: Pool, split: Split, config: RerankConfig, accuracy: Floats) -> Problem:
    """`accuracy` is each user's validation NDCG before re-ranking, NaN where unknown."""
    if method == "calibrated":
        train = split.matrix("train").astype(np.float64)
        classes = classes_of(split.catalog, train.sum(axis=0), config.calibrate)
        return Calibration(pool, classes, train[split.user_codes(pool.user_ids)], config.calibrate)
    over = _over(method, config, split)
    if method == "exposure":
        return Exposure(pool, split.catalog, over)
    labels = _groups(split, config.group, pool.user_ids)
    names = labels.drop_nulls().unique().sort()
    group_of = codes(labels, names)
    known = (group_of >= 0) & ~np.isnan(accuracy)
    mean = accuracy[known].mean() if accuracy[known].any() else 1.0
    totals = np.bincount(group_of[known], accuracy[known], len(names)) + _PRIOR_USERS * mean
    levels = totals / (np.bincount(group_of[known], minlength=len(names)) + _PRIOR_USERS)
    return TwoSided(pool, split.catalog, over, group_of, levels)


def _over(method: Method, config: RerankConfig, split: Split) -> Over:
    has_providers = split.catalog["provider"].null_count() < split.catalog.height
    return config.over or ("providers" if method == "two_sided" and has_providers else "items")


def _groups(split: Split, attribute: str, users: pl.Series) -> pl.Series:
    if attribute != "activity" or attribute in split.users:
        return groups_of(split.users, attribute, users)
    sizes = pl.Series(np.diff(split.matrix("train").indptr)[split.user_codes(users)])
    return ((sizes.rank() - 0.5) * 3 // len(sizes)).cast(pl.String)


def _surely_under(problem: Exposure, cap: float) -> tuple[float, Ints]:
    """The weakest strength whose whole interval is under `cap` or, if none is, that just reaches it.

    A strength that just reaches the cap with these users would exceed it with half of all other samples.
    """
    strength, choice = at_most(problem, cap)
    if problem.value(choice) <= cap < problem.ceiling(choice):
        sure = at_most(problem, cap, lambda trial: _ceiling_near(problem, trial, cap))
        if problem.ceiling(sure[1]) <= cap:
            return sure
    return strength, choice


def _ceiling_near(problem: Exposure, choice: Ints, cap: float) -> float:
    """The interval takes far longer than the value, and can't be under the cap before the value is."""
    value = problem.value(choice)
    return value if value > cap else problem.ceiling(choice)


def _affordable(problem: Problem, labels: sparse.csr_array, before: Floats, loss: float) -> float:
    """The highest strength at which validation shows, with 95% confidence, a loss of at most `loss`."""
    judged, affordable = ~np.isnan(before), 0.0
    for strength, choice in climb(problem):
        spare = (ndcg_by_user(problem.pool.top(choice), labels) - (1 - loss) * before)[judged]
        lost = spare - loss * before[judged]
        doubt = _SURE * lost.std(ddof=1) / np.sqrt(len(lost))
        if spare.mean() >= doubt:
            affordable = strength
        elif spare.mean() < -2 * doubt:
            break
    return affordable


def _point(problem: Problem, choice: Ints, labels: sparse.csr_array) -> tuple[float, float, float]:
    top = problem.pool.top(choice)
    return ndcg(top, labels), gini(exposure_counts(top, labels.shape[1])), problem.value(choice)
