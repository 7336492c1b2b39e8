"""Lists for users who each choose what to hide."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import get_args

import numpy as np
import polars as pl
from scipy import sparse

from recaudit.data import LISTS, FileFormat, Source, codes, label_of, read_interactions
from recaudit.data.config import USUAL
from recaudit.errors import InputError
from recaudit.fair.config import Cut, Mode
from recaudit.fair.model.histories import MISSING, Histories, Requests, in_order
from recaudit.fair.model.trained import Model
from recaudit.fair.protection import Protection, load_protection
from recaudit.fair.serve.choices import attribute_names, read_choices
from recaudit.fair.serve.guard import Guard
from recaudit.fair.serve.ranking import Audience
from recaudit.fair.vetting import longest
from recaudit.progress import Progress, silent
from recaudit.stats.arrays import Ints


class Recommender:
    """A trained model and its protection, loaded once. No list depends on its user's attributes."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def _protection(self) -> Protection:
        return load_protection(self._model)

    @cached_property
    def _guard(self) -> Guard:
        return Guard(self._protection)

    @property
    def learned_from(self) -> pl.DataFrame:
        """`user_id` and `item_id` of the events that training and validation used."""
        model, known = self._model, self._model.histories.untested
        users = model.user_ids.gather(np.repeat(np.arange(len(known.lengths)), known.lengths))
        return pl.DataFrame({"user_id": users, "item_id": model.item_ids.gather(known.items)})

    def lengths(self) -> pl.DataFrame:
        """By set of attributes and split, the longest strict list that is known to hide them, or 0."""
        protection = self._protection
        rows = [
            (
                ",".join(protection.hidden_in(subset)),
                cut,
                longest(own),
                "menu" if any(one.menu for one in own) else "filter",
            )
            for subset, cut in dict.fromkeys((one.subset, one.cut) for one in protection.verdicts)
            for own in [protection.verdicts_on(subset, cut)]
        ]
        return pl.DataFrame(
            rows,
            {"hidden": pl.String, "split": pl.String, "longest": pl.Int64, "served_by": pl.String},
            orient="row",
        )

    def recommend(
        self,
        hide: str | Iterable[str] = (),
        *,
        choices: "Source | None" = None,
        column: str = "hide",
        mode: Mode | None = None,
        split: Cut = "all",
        k: int = 10,
        histories: "Source | None" = None,
        candidates: "Source | None" = None,
        exclude: "Source | None" = None,
        form: FileFormat = USUAL,
        progress: Progress = silent,
        notes: list[str] | None = None,
    ) -> pl.DataFrame:
        """The top `k` of every user, as one system's lists.

        Everyone hides the attributes in `hide`, and a user in `choices` those in their `column` too. `mode`
        is strict unless all of those are protected in paper mode only. `split="test"` leaves out each user's
        last item. `histories` (user, item, time) replaces the training data's, and may have new users.
        `candidates` (user, item) limits each user's list to their rows, and `exclude` keeps theirs out of it.
        `form` says how the files are written. Warnings are added to `notes`. Strict lists that would not hide
        what they should are refused.
        """
        if k < 1:
            raise InputError(f"k is {k}: ask for at least 1 item")
        for name, value, allowed in (
            ("split", split, get_args(Cut)),
            ("mode", mode or "strict", get_args(Mode)),
        ):
            if value not in allowed:
                raise InputError(f"{name} is {value!r}: choose among {', '.join(allowed)}")
        user_ids, requests = self._requests(histories, split, form)
        everyone = attribute_names(hide)
        own = {} if choices is None else read_choices(choices, column, user_ids, form)
        mode, subsets = self._subsets(everyone, own, user_ids, mode)
        offered, barred = (
            None if source is None else self._pairs(source, what, user_ids, form)
            for source, what in ((candidates, "candidates"), (exclude, "exclude"))
        )
        model, notes = self._model, [] if notes is None else notes
        audience, k = Audience(model, user_ids, requests, offered, barred), min(k, model.network.items)
        strict = np.unique(subsets[subsets > 0]).tolist() if mode == "strict" else []
        verdicts = [self._guard.clear(subset, audience, split, k, histories is None) for subset in strict]
        notes += dict.fromkeys(verdict.note for verdict in verdicts if verdict.note)
        menus = {verdict.subset: verdict.menu for verdict in verdicts if verdict.menu}
        protection = self._protection if subsets.any() else Protection(model)
        top = audience.top(protection, subsets, mode, k, menus, progress)
        if split == "test" and model.histories.learned is not None:
            # Their last items were learned from, so their lists would flatter the model.
            learned = user_ids.is_in(model.user_ids.filter(model.histories.learned).implode()).to_numpy()
            top[learned] = MISSING
            notes.append(f"{learned.sum():,} user(s) whose last item was learned from have no test list.")

        system = "up5"
        if subsets.any():
            system += f"+{mode}" + ("" if own else f":{','.join(sorted(everyone))}")
            if mode == "paper":
                notes.append(
                    "paper mode hides attributes from the user tokens; these lists still reveal them."
                )
        rows, places = np.nonzero(top != MISSING)
        lists = {"user_id": user_ids.gather(rows), "rank": places + 1}
        lists["item_id"] = self._model.item_ids.gather(top[rows, places])
        return (
            pl.DataFrame(lists).with_columns(system=pl.lit(system), run=1).select(LISTS.names()).cast(LISTS)
        )

    def _requests(self, source: "Source | None", split: Cut, form: FileFormat) -> tuple[pl.Series, Requests]:
        model = self._model
        if source is None:
            return model.user_ids, model.histories.before(split).at_end()
        events = in_order(self._known_items(source, "histories", form))
        user_ids = events["user_id"].unique().sort()
        requests = Histories.of(events, user_ids, model.item_ids).before(split).at_end()
        tokens = codes(user_ids, model.user_ids).astype(np.int64)
        return user_ids, replace(requests, tokens=np.where(tokens < 0, model.network.new_user, tokens))

    def _known_items(self, source: Source, what: str, form: FileFormat) -> pl.DataFrame:
        rows = read_interactions(source, form)
        unknown = rows.filter(codes(rows["item_id"], self._model.item_ids) < 0)
        if unknown.height:
            raise InputError(
                f"{label_of(source, what)} has {unknown.height:,} row(s) with items that the model lacks, "
                f"such as {unknown['item_id'][0]!r}: remove them, or train with the new catalogue"
            )
        return rows

    def _pairs(self, source: Source, what: str, user_ids: pl.Series, form: FileFormat) -> sparse.csr_array:
        rows = self._known_items(source, what, form)
        users, items = codes(rows["user_id"], user_ids), codes(rows["item_id"], self._model.item_ids)
        if (users < 0).any():
            raise InputError(
                f"{label_of(source, what)} has users with no history, such as "
                f"{rows['user_id'].filter(users < 0)[0]!r}: correct or remove them"
            )
        shape = (len(user_ids), len(self._model.item_ids))
        return sparse.csr_array((np.ones(len(users), bool), (users, items)), shape=shape)

    def _subsets(
        self, everyone: list[str], own: Mapping[str, list[str]], user_ids: pl.Series, mode: Mode | None
    ) -> tuple[Mode, Ints]:
        """The mode that serves, and what each user hides."""
        asked = set(everyone).union(*own.values())
        if not asked:
            return "strict", np.zeros(len(user_ids), np.int64)
        protection, folder = self._protection, self._model.folder
        if mode is None:
            only_paper = asked <= set(protection.names("paper")) - set(protection.names("strict"))
            mode = "paper" if only_paper else "strict"
        if missing := ",".join(sorted(asked - set(protection.names(mode)))):
            options = f"--attributes {missing} --mode {mode}"
            fix = f"first run recaudit fair protect {folder} {options}"
            if self._model.is_export:
                fix = f"protect the original with {options}, and export it again"
            raise InputError(f"{folder} can't hide {missing} in {mode} mode: check the spelling, or {fix}")
        subsets = np.full(len(user_ids), protection.subset(everyone))
        users = codes(pl.Series(list(own), dtype=pl.String), user_ids)
        subsets[users] |= np.array([protection.subset(names) for names in own.values()], np.int64)
        return mode, subsets
