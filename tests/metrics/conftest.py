import numpy as np
import polars as pl
import pytest
import simulated

from recaudit.data import CATALOG, LISTS, Split


@pytest.fixture(scope="session")
def as_lists():
    """Turns {user: items}, or an array with a row of items for u0, u1..., into a lists table."""

    def make(lists, system="a", run=1, **more):
        if isinstance(lists, np.ndarray):
            user, place = np.indices(lists.shape).reshape(2, -1)
            frame = pl.DataFrame({"user_id": user, "rank": place + 1, "item_id": lists.ravel()})
            frame = frame.with_columns(user_id=pl.format("u{}", "user_id"))
        else:
            rows = [(user, r, item) for user, items in lists.items() for r, item in enumerate(items, 1)]
            frame = pl.DataFrame(rows, {name: LISTS[name] for name in list(LISTS)[2:]}, orient="row")
        frame = frame.with_columns(system=pl.lit(system), run=run).select(list(LISTS)).cast(LISTS)
        return frame.with_columns(pl.lit(value, pl.String).alias(name) for name, value in more.items())

    return make


@pytest.fixture(scope="session")
def as_split():
    """Turns {user: items} for each part into a split. `columns` add to the catalogue."""

    def make(items, test, train=None, valid=None, users=None, repeat_consumption=False, **columns):
        given = pl.DataFrame({"item_id": [str(item) for item in items], **columns})
        catalog = pl.concat([CATALOG.to_frame(), given], how="diagonal_relaxed").cast(CATALOG)
        parts = [
            pl.DataFrame(
                [(user, str(item)) for user, own in (part or {}).items() for item in own],
                {"user_id": pl.String, "item_id": pl.String},
                orient="row",
            )
            for part in (train, valid, test)
        ]
        people = pl.DataFrame(users or {"user_id": list(test)})
        return Split(catalog, *parts, people, repeat_consumption=repeat_consumption)

    return make


@pytest.fixture(scope="session")
def films():
    """200 simulated users and 400 films, with the ids 1 to 400."""
    return simulated.split(users=200, items=400)
