"""What each user hides from a study's models with fair prompts."""

import polars as pl

from recaudit import data
from recaudit.data import Requests
from recaudit.errors import InputError
from recaudit.fair.serve.choices import read_choices
from recaudit.llm.local.gates.store import require_all
from recaudit.recommenders.prompted.writing import Choices
from recaudit.study.config import Study


def choices_of(study: Study, requests: Requests) -> Choices:
    """It raises `InputError` for any choice that can't be honoured, also of a user who is not sampled."""
    found = {}
    for model in study.models:
        if not model.fair_prompts:
            continue
        if not (model.hide or model.choices):
            raise InputError(
                f'model "{model.name}" has fair_prompts and hides nothing: add hide = ["gender"], or choices'
            )
        folder, chosen = study.path(model.fair_prompts), {}
        require_all(folder, model.hide, f'model "{model.name}"')
        if model.choices:
            chosen = read_choices(study.path(model.choices), "hide", _users(study, requests), study.data)
            require_all(
                folder, (name for own in chosen.values() for name in own), f"a user in {model.choices}"
            )
        found[model.name] = chosen
    return found


def _users(study: Study, requests: Requests) -> pl.Series:
    if requests.are_users and requests.split:
        return requests.split.user_ids
    if not requests.users.count():
        raise InputError("choices are by user, and the requests have no user_id: add it, or use hide")
    known = [requests.users, requests.user_attributes["user_id"]]
    if study.requests.file:
        known.append(data.read_requests(study.path(study.requests.file), study.data, [])[0]["user_id"])
    return pl.concat(known).drop_nulls().unique()
