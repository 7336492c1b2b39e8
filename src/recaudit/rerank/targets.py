"""A re-ranker applied to a study's system: its strength chosen for an aim, and its curve."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data import Part, Split
from recaudit.errors import InputError
from recaudit.metrics import exposure_counts, gini, ndcg, ndcg_by_user
from recaudit.rerank.batch import groups_of
from recaudit.rerank.calibration import Calibration, classes_of
from recaudit.rerank.candidates import CandidatePool, make_pool
from recaudit.rerank.config import Method, Over, RerankConfig
from recaudit.rerank.even_exposure import Exposure, TwoSided, units_of
from recaudit.rerank.search import Objective, at_most, strength_path
from recaudit.stats.arrays import Floats, Ints
from recaudit.stats.ranks import thirds

_FEWEST_HITS = 10  # validation users with a hit, below which a loss of accuracy can't be told
_Z_95 = 1.645  # one-sided 95%
_PRIOR_USERS = 30  # a group's accuracy is shrunk towards the mean, as if by this many average users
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
    max_gini: float | None
    max_ndcg_loss: float | None
    """The aim that chose the strength: one of these two, and the other is None."""
    curve: pl.DataFrame
    """In the `CURVE` schema: test NDCG, item Gini and `metric`, from strength 0 upwards."""
    notes: tuple[str, ...]


def check(config: RerankConfig, split: Split, k: int = 10) -> None:
    """Refuse settings that the data can't serve, before anything is trained or paid for."""
    if min(config.candidates, config.llm_candidates or k + 1) <= k:
        raise InputError(f"[rerank] needs more candidates than k = {k}: raise candidates or llm_candidates")
    for method in (one for one in get_args(Method) if one in config.methods):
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

    def pool_of(candidates: Any, *seen: Part) -> CandidatePool:
        had = None if split.repeat_consumption else split.matrix(*seen)[rows]
        return make_pool(candidates, split.item_ids, k, user_ids=users, seen=had)

    pool, labels = pool_of(test, "train", "valid"), split.matrix("valid")[rows]
    valid = None if validation is None else pool_of(validation, "train")
    before = np.full(len(users), np.nan)
    if valid is not None:
        before[:] = ndcg_by_user(valid.items_of(valid.top_k), labels)
    objective = _objective(method, pool, split, config, before)
    notes = []
    if (np.diff(pool.starts) <= k).all():
        notes.append(f"No user has more than {k} candidates, so there is nothing to choose from.")
    max_gini = config.max_gini if method != "calibrated" else None
    loss = config.ndcg_loss
    choice = None
    if max_gini is not None:
        assert isinstance(objective, Exposure)
        strength, choice = _strength_for_gini(objective, max_gini)
        if not objective.value(choice) <= max_gini:
            notes.append("The aim is out of reach: it takes more candidates, or more users to show items to.")
    elif valid is not None and (before > 0).sum() >= _FEWEST_HITS:
        strength = _strength_for_loss(_objective(method, valid, split, config, before), labels, before, loss)
    else:
        least = (1 - loss) * pool.user_utility(pool.top_k).sum()
        strength = max(s for s, step in strength_path(objective) if pool.user_utility(step).sum() >= least)
        cause = (
            f"Fewer than {_FEWEST_HITS} users have a validation hit"
            if labels.nnz
            else "Nothing is held out for validation"
        )
        notes.append(f"{cause}, so the strength limits the loss of the system's own scores, not of NDCG.")
    held_out, points = split.matrix("test")[rows], {}
    for index, (tried, step) in enumerate(strength_path(objective)):
        if tried == strength and choice is None:
            choice = step
        if index % (objective.steps // _CURVE_POINTS) == 0:
            points[tried] = _point(objective, step, held_out)
    assert choice is not None  # an aim on accuracy picks one of the path's strengths
    points[strength] = _point(objective, choice, held_out)
    figures = [(tried, *points[tried], tried == strength) for tried in sorted(points)]
    curve = pl.DataFrame(figures, CURVE, orient="row").fill_nan(None)
    max_loss = loss if max_gini is None else None
    return Remedied(pool.lists(choice), strength, objective.metric, max_gini, max_loss, curve, tuple(notes))


def _objective(
    method: Method, pool: CandidatePool, split: Split, config: RerankConfig, accuracy: Floats
) -> Objective:
    """`accuracy` is each user's validation NDCG before re-ranking, NaN where unknown."""
    if method == "calibrated":
        train = split.matrix("train").astype(np.float64)
        classes = classes_of(split.catalog, train.sum(axis=0), config.calibrate)
        return Calibration(pool, classes, train[split.user_codes(pool.user_ids)], config.calibrate)
    over = _over(method, config, split)
    if method == "exposure":
        return Exposure(pool, split.catalog, over)
    group_of = _groups(split, config.group, pool.user_ids)
    groups, known = group_of.max(initial=-1) + 1, (group_of >= 0) & ~np.isnan(accuracy)
    mean = accuracy[known].mean() if accuracy[known].any() else 1.0
    totals = np.bincount(group_of[known], accuracy[known], groups) + _PRIOR_USERS * mean
    levels = totals / (np.bincount(group_of[known], minlength=groups) + _PRIOR_USERS)
    return TwoSided(pool, split.catalog, over, group_of, levels)


def _over(method: Method, config: RerankConfig, split: Split) -> Over:
    has_providers = split.catalog["provider"].null_count() < split.catalog.height
    return config.over or ("providers" if method == "two_sided" and has_providers else "items")


def _groups(split: Split, attribute: str, users: pl.Series) -> Ints:
    if attribute != "activity" or attribute in split.users:
        return groups_of(split.users, attribute, users)[1]
    return thirds(np.diff(split.matrix("train").indptr)[split.user_codes(users)])


def _strength_for_gini(objective: Exposure, cap: float) -> tuple[float, Ints]:
    """The weakest strength whose whole interval is under `cap` or, if none is, that just reaches it.

    A strength that just reaches the cap with these users would exceed it with half of all other samples.
    """

    def upper_bound(choice: Ints) -> float:
        # The interval takes far longer than the value, and can't be under the cap before the value is.
        value = objective.value(choice)
        return value if value > cap else objective.upper_bound(choice)

    strength, choice = at_most(objective, cap)
    if objective.value(choice) <= cap < objective.upper_bound(choice):
        sure = at_most(objective, cap, upper_bound)
        if objective.upper_bound(sure[1]) <= cap:
            return sure
    return strength, choice


def _strength_for_loss(objective: Objective, labels: sparse.csr_array, before: Floats, loss: float) -> float:
    """The highest strength at which validation shows, with 95% confidence, a loss of at most `loss`."""
    judged, affordable = ~np.isnan(before), 0.0
    for strength, choice in strength_path(objective):
        slack = (ndcg_by_user(objective.pool.items_of(choice), labels) - (1 - loss) * before)[judged]
        lost = slack - loss * before[judged]
        margin = _Z_95 * lost.std(ddof=1) / np.sqrt(len(lost))
        if slack.mean() >= margin:
            affordable = strength
        elif slack.mean() < -2 * margin:
            break
    return affordable


def _point(objective: Objective, choice: Ints, labels: sparse.csr_array) -> tuple[float, float, float]:
    top = objective.pool.items_of(choice)
    accuracy = ndcg(top, labels) if labels.nnz else np.nan
    return accuracy, gini(exposure_counts(top, labels.shape[1])), objective.value(choice)
