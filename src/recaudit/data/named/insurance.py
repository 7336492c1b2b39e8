"""Zindi's Zimnat insurance recommendation data, which UP5 (Hua et al., 2024) uses."""

from pathlib import Path

import polars as pl

from recaudit.data.files import read_catalog, read_users
from recaudit.data.named.fetch import Published
from recaudit.data.reading.reader import read_table
from recaudit.data.tables import Dataset
from recaudit.errors import InputError

_PUBLISHED_IN = 2020
_PROFILE = [
    "ID",
    "join_date",
    "sex",
    "marital_status",
    "birth_year",
    "branch_code",
    "occupation_code",
    "occupation_category_code",
]
_MARITAL = {"M": "married", "S": "single", "W": "widowed", "D": "divorced"}
"""The publisher explains no code. The others stay as they are."""


def _read(file: Path) -> Dataset:
    """A row is a customer, with a 0 or 1 for each product. There are no times: columns give the order."""
    customers = read_table(file)
    products = customers.columns[len(_PROFILE) :]
    if customers.columns[: len(_PROFILE)] != _PROFILE or not products:
        raise InputError(f"{file} lacks the columns of the insurance data: set path to Zindi's Train.csv")
    held = customers.with_row_index().unpivot(products, index=["index", "ID"]).filter(pl.col("value") == "1")
    users = customers.select(
        user_id="ID",
        gender="sex",
        age=_PUBLISHED_IN - pl.col("birth_year").cast(pl.Int32, strict=False),
        marital_status=pl.col("marital_status").replace(_MARITAL),
        occupation="occupation_category_code",
    )
    return Dataset(
        read_catalog(pl.DataFrame({"item_id": products, "title": products})),
        held.sort("index", maintain_order=True).select(user_id="ID", item_id="variable"),
        read_users(users),
        domain="insurance products",
    )


INSURANCE = Published(
    _read, {"Train.csv": None}, home="the Zimnat Insurance Recommendation Challenge at https://zindi.africa"
)
