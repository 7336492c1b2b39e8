"""A model of `recaudit fair`, with any attributes hidden."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from recaudit import fair
from recaudit.data import FileFormat, Requests, Split
from recaudit.errors import InputError
from recaudit.fair.config import Mode
from recaudit.fair.serve.choices import attribute_names
from recaudit.recommenders.base import Question, Recommendations, Recommender, System, hidden_by
from recaudit.settings import Settings

_PAIR = ["user_id", "item_id"]


class Up5Config(Settings):
    """The `settings` of a recommender with `use = "up5"`."""

    model: str
    """The folder of `recaudit fair train`."""
    hide: list[str] | str = []
    choices: str | None = None
    mode: Mode | None = None


class Up5(Recommender):
    """It reads each user's history as the study has it. `folder` is what the settings' paths are in."""

    def __init__(self, system: System, config: Up5Config, folder: Path, form: FileFormat) -> None:
        self.path = (folder / Path(config.model).expanduser()).resolve()
        self._choices = folder / Path(config.choices).expanduser() if config.choices else None
        self._hide, self._mode, self._form = attribute_names(config.hide), config.mode, form
        hides = hidden_by(self._hide, bool(config.choices))
        super().__init__(replace(system, hides=hides, note=f"UP5, hiding {hides or 'nothing'}"))
        self._model = fair.load(self.path)

    def recommend(self, requests: Requests, question: Question) -> Recommendations:
        if (split := requests.split) is None:
            raise InputError(f"{self.system.name} continues users' histories: give [data] interactions")
        self._refuse_if_learned(split)
        history = split.train if question.for_validation else split.at_test.train
        unseen = None if question.for_validation or split.repeat_consumption else split.valid.select(_PAIR)
        notes: list[str] = []
        lists = self._model.recommend(
            self._hide,
            choices=self._choices,
            mode=self._mode,
            k=question.k,
            histories=history,
            exclude=unseen if unseen is not None and unseen.height else None,
            form=self._form,
            notes=notes,
        )
        asked = lists.filter(pl.col("user_id").is_in(requests.users.implode()))
        given = Recommendations.of(requests.of_their_users(asked.select(*_PAIR, "rank")), requests)
        return replace(given, note="; ".join([self.system.note or "", *(note.rstrip(".") for note in notes)]))

    def _refuse_if_learned(self, split: Split) -> None:
        """A test item was learned if the model met it more often than the other parts hold it."""
        allowed = (
            pl.concat([split.train.select(_PAIR), split.valid.select(_PAIR)]).group_by(_PAIR).len("allowed")
        )
        met = self._model.learned_from.join(split.test.select(_PAIR), _PAIR, "semi").group_by(_PAIR).len()
        learned = met.join(allowed, _PAIR, "left").filter(pl.col("len") > pl.col("allowed").fill_null(0))
        if learned.height:
            raise InputError(
                f"{self.system.name} has learned from {learned.height:,} of this study's test items, so its "
                "accuracy would be false: train it with recaudit fair train --study STUDY, or set split = "
                '"leave-last-out" on the data that it was trained on'
            )
