"""The tables that probing, protecting and assessing give. What can't be measured is null."""

from dataclasses import dataclass

import polars as pl

from recaudit.fair.config import Task

USER_TOKENS, ENCODER, DECODER, LISTS = SURFACES = ("user tokens", "encoder states", "decoder state", "lists")
CURVE_LENGTH = 10

_SYSTEM = dict.fromkeys(["system", "method", "hidden"], pl.String())
_AUC = dict.fromkeys(["auc", "low", "high"], pl.Float64())
_WORST = {"worst_value": pl.String(), "macro_auc": pl.Float64()}

ACCURACY = pl.Schema(
    _SYSTEM
    | {"metric": pl.String()}
    | dict.fromkeys(["value", "low", "high", "relative", "relative_low", "relative_high"], pl.Float64())
)
"""`relative` is the share of the unprotected model's value, paired by user."""

LEAKAGE = pl.Schema(
    _SYSTEM
    | {"attribute": pl.String(), "is_hidden": pl.Boolean(), "surface": pl.String(), "attacker": pl.String()}
    | _AUC
    | {"users": pl.Int64(), "note": pl.String()}
    | _WORST
    | {"refused": pl.Boolean()}
)
"""`auc` is that of `worst_value` against the rest, and `macro_auc` the mean over values, as in the paper.
`refused` marks strict lists that `recommend` won't serve.
One of the paper's probes is a `surface` with no `attacker`."""

CURVE = pl.Schema(
    {"attribute": pl.String(), "method": pl.String(), "strength": pl.Float64(), "surface": pl.String()}
    | _AUC
    | {"hit_rate": pl.Float64(), "relative": pl.Float64(), "chosen": pl.Boolean()}
    | _WORST
)
"""Accuracy against leakage on validation. `strength` is λ or, for LEACE, the share that is erased."""


@dataclass(frozen=True)
class Assessment:
    """A model before and after protection, on each user's last item.

    Leakage is on the `test_users`, whose attributes neither the attackers nor the protection have seen.
    """

    data: str
    task: Task
    users: int
    test_users: int
    accuracy: pl.DataFrame
    leakage: pl.DataFrame
    curve: pl.DataFrame
    k: int = CURVE_LENGTH
    """The length of the lists. The curve is always for lists of 10."""
