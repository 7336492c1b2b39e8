"""The days on which ratios step up or down, beyond a weekly rhythm."""

import numpy as np
import polars as pl

from recaudit.stats.arrays import Floats, Ints
from recaudit.stats.significance import critical
from recaudit.stats.stratified import Stratified

FULL_RHYTHM = 14
"""With so many days, each weekday has its own level. With fewer, only the weekend has."""
_FEWEST_CLUSTERS = 10
_MOST_STEPS = 3
_CLEAR = 1e-4
"""The corrected p-value under which a step sets off the search for another."""
_SIMPLER = 0.25
"""Two weeks can't tell three high days from the same weekdays being low a week before. So a date is also
chosen, by this much, for how well it fits when only the weekend has its own level."""


def steps(data: Stratified, days: Ints) -> pl.DataFrame:
    """Each column's likeliest step, and any further ones that are clear.

    The cells of `data` are `days`, counted from 1970. A row has the `column`, the first `day` after the
    step, the plain values on each side, and what `tested` takes.
    """
    weekday = (days + 3) % 7
    weekend = (weekday >= 5).astype(np.float64)[:, None]
    rhythm = np.eye(7)[weekday] if days[-1] - days[0] + 1 >= FULL_RHYTHM else weekend
    after = np.tril(np.ones((len(days), len(days))))
    starts = np.flatnonzero(np.minimum(data.clusters(after), data.clusters(1 - after)) >= _FEWEST_CLUSTERS)
    if not len(starts):
        return pl.DataFrame()

    def likeliest(others: list[int]) -> tuple[Ints, Floats]:
        """For each column, given the steps at `others`: where the next is, and its score."""
        full, simple = (
            data.scores(after[:, starts], np.hstack([terms, after[:, others]])) for terms in (rhythm, weekend)
        )
        best = np.where(full > 0, full + _SIMPLER * simple, 0).argmax(axis=0)
        return starts[best], full[best, np.arange(len(best))]

    def tests(start: int, others: list[int], columns: Ints) -> pl.DataFrame:
        begin = max((other for other in others if other < start), default=0)
        end = min((other for other in others if other > start), default=len(days))
        later = after[:, start] * (np.arange(len(days)) < end)
        sides = {"level_value": later, "against_value": after[:, begin] - after[:, start]}
        found = data.test(after[:, start], np.hstack([rhythm, after[:, others]]), columns)
        values = {name: data.unadjusted(cells)[columns] for name, cells in sides.items()}
        return pl.DataFrame({"column": columns, **found, **values}).with_columns(
            day=int(days[start]), looks=len(starts)
        )

    first, score = likeliest([])
    single = pl.concat(tests(start, [], np.flatnonzero(first == start)) for start in np.unique(first))
    single = single.sort("column")
    ratio = (single["difference"] / single["error"]).abs().fill_nan(0).to_numpy()
    bar = critical(single["freedom"].to_numpy(), _CLEAR / len(starts))
    several: dict[tuple[int, ...], list[int]] = {}
    for column in np.flatnonzero(ratio > bar):
        # Clusters make the scores too large, and by about as much for a further step as for the first.
        needed = bar[column] ** 2 * max(score[column] / ratio[column] ** 2, 1)
        found = [int(first[column])]
        while len(found) < _MOST_STEPS and (further := likeliest(found))[1][column] > needed:
            found.append(int(further[0][column]))
            for place in range(len(found)):
                found[place] = int(likeliest(found[:place] + found[place + 1 :])[0][column])
        if len(set(found)) > 1:
            several.setdefault(tuple(sorted(set(found))), []).append(int(column))
    refitted = [
        tests(start, [other for other in found if other != start], np.array(columns))
        for found, columns in several.items()
        for start in found
    ]
    alone = single.filter(~pl.col("column").is_in([one for columns in several.values() for one in columns]))
    return pl.concat([alone, *refitted]).sort("column", "day")
