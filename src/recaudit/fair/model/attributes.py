"""Users' attributes, and which users' may be learned from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recaudit.data.tables import codes
from recaudit.errors import InputError
from recaudit.fair.model import files
from recaudit.fair.model.histories import MISSING, divided
from recaudit.fair.model.trained import Model
from recaudit.stats.arrays import Floats, Ints
from recaudit.stats.attacks import FEWEST_USERS, MOST_VALUES


@dataclass(frozen=True)
class Attribute:
    """`labels` holds each user's place in `values`, or `MISSING` where the value is blank or rare.

    Protection, probes and attackers learn from the `fit` users alone; leakage is reported on `test` users.
    """

    name: str
    values: list[str]
    labels: Ints
    fit: Ints
    test: Ints

    @property
    def shares(self) -> Floats:
        """Each value's share of the `fit` users."""
        return (np.bincount(self.labels[self.fit]) / len(self.fit)).astype(np.float32)


def read_attributes(model: Model, names: Sequence[str] | None = None) -> list[Attribute]:
    """The named attributes or, by default, all that enough users have."""
    if model.is_export:
        raise InputError(
            f"{model.folder} is a copy for serving, without users' attributes: "
            "name the model that it was exported from"
        )
    path = model.folder / files.ATTRIBUTES
    with files.reading(path):
        columns = files.read_json(path)["attributes"]
        found = {
            name: _attribute(model, pl.Series(name, values, pl.String)) for name, values in columns.items()
        }
    if not found:
        raise InputError(f"{model.folder} was trained without users' attributes: train with a users file")
    if names is None:
        names = [name for name, attribute in found.items() if len(attribute.values) > 1] or list(found)
    for name in names:
        if name not in found:
            raise InputError(f"{model.folder} has no attribute {name!r}: choose among {', '.join(found)}")
        if len(found[name].values) < 2:
            raise InputError(
                f"attribute {name!r} needs two values with about {3 * FEWEST_USERS // 2} users or more each: "
                "merge its values into groups, or add users"
            )
    return [found[name] for name in dict.fromkeys(names)]


def _attribute(model: Model, column: pl.Series) -> Attribute:
    # One split for all attributes, fixed by the model's seed, so that no later run learns from a test user.
    fit, test = divided(len(model.user_ids), model.seed)
    counts = column.gather(fit).drop_nulls().rename("value").value_counts()
    common = counts.filter(pl.col("count") >= FEWEST_USERS).sort("count", "value", descending=[True, False])
    values = common["value"].head(MOST_VALUES).sort()
    labels = codes(column, values).astype(np.int64)
    fit, test = fit[labels[fit] != MISSING], test[labels[test] != MISSING]
    return Attribute(column.name, values.to_list(), labels, fit, test)
