"""The `[counterfactual]` section of a study, and the further questions that it asks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Self

import polars as pl
from pydantic import ConfigDict, Field, model_validator

from recaudit.audits.base import AuditRun
from recaudit.audits.counterfactual.measurement import Counterfactual, counterfactual
from recaudit.names import select
from recaudit.prompts import CONTROLS, Perturbation
from recaudit.recommenders import Question, System
from recaudit.report.privacy import FEWEST_USERS
from recaudit.settings import MAX_REPEATS, Settings


class CounterfactualConfig(Settings):
    """Any other key is an attribute, with the values to state in turn: gender = ["female", "male"]."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    __pydantic_extra__: dict[str, Annotated[list[str], Field(min_length=2)]] = Field(init=False)

    repeats: int = Field(2, ge=2, le=MAX_REPEATS)
    """How often each prompt is asked, to measure the model's own noise. At least the study's repeats."""
    controls: list[Perturbation] = ["placebo"]
    """Changes that say nothing about the user: placebo, shuffle_history, drop_item."""
    systems: list[str] = Field(["*"], min_length=1)
    """Which LLM systems to audit, by name; * matches any text."""

    @property
    def attributes(self) -> dict[str, list[str]]:
        return self.__pydantic_extra__

    @model_validator(mode="after")
    def _something_to_vary(self) -> Self:
        if not self.attributes and "controls" not in self.model_fields_set:
            raise ValueError('name an attribute and its values, such as gender = ["female", "male"]')
        listed: dict[str, Sequence[str]] = {**self.attributes, "controls": self.controls}
        for key, values in listed.items():
            if key in CONTROLS:
                raise ValueError(f"{key} is a control: write controls = [{key!r}]")
            if len(set(values)) < len(values):
                raise ValueError(f"{key} lists a value twice")
            if not all(value.strip() for value in values):
                raise ValueError(f"{key} has a blank value: remove it, since stating nothing is always asked")
        return self


def questions(
    systems: Sequence[System], plain: Question, config: CounterfactualConfig
) -> Iterator[tuple[str, Question]]:
    """The prompt that states nothing recurs for each attribute and control, and is sent only once."""
    plain = replace(plain, runs=max(plain.runs, config.repeats), purpose="counterfactual")
    asked = [
        replace(plain, attribute=attribute, value=value)
        for attribute, values in config.attributes.items()
        for value in (None, *values)
    ]
    for control in config.controls:
        asked += [
            replace(plain, attribute=control),
            replace(plain, attribute=control, value=control, perturbation=control),
        ]
    models = {system.name: system for system in systems if system.model}
    for name in select(list(models), config.systems, "counterfactual.systems") if models else ():
        # The controls change the words, which a service that reads fields alone is never sent.
        yield from ((name, one) for one in asked if models[name].reads_text or one.attribute not in CONTROLS)


def measure(run: AuditRun) -> Counterfactual | None:
    lists, statuses = [], []
    for name, question in questions(run.systems, run.question, run.settings):
        if given := run.ask(name, question):
            labels = {"system": name, "attribute": question.attribute, "value": question.value}
            named = {column: pl.lit(label, pl.String) for column, label in labels.items()}
            lists.append(given.lists.with_columns(**named))
            statuses.append(given.statuses.with_columns(**named))
    if not lists:
        return None
    k, seed, as_shown = run.question.k, run.evaluation.seed, run.evaluation.as_shown
    found = counterfactual(
        pl.concat(lists, how="diagonal_relaxed"),
        run.requests,
        k=k,
        statuses=pl.concat(statuses),
        as_shown=as_shown,
        seed=seed,
    )
    # With very few users, the items that a value adds are those users' own lists. With no catalogue, so is
    # the name of an item that few were shown.
    people, most = (
        run.evaluation.context.people,
        pl.max_horizontal("list_share", pl.col("list_share") - pl.col("difference")),
    )
    shown = pl.lit(people) if run.requests.items is not None else most * people
    return replace(found, items=found.items.filter(shown >= FEWEST_USERS))
