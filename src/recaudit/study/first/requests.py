"""A first study of a log, or of typed queries."""

from collections.abc import Sequence
from pathlib import Path

from recaudit import data
from recaudit.data import FileFormat, Found, logs
from recaudit.data.attributes import is_kind
from recaudit.study.first.lines import (
    columns,
    commented,
    file_lines,
    format_lines,
    relative,
    text,
    unused_lines,
)

_MOST_GROUPS, _MOST_COLUMNS = 12, 3
_OF_THE_ANSWER = ("status", "error", "click", "count", "token", "latenc", "result")

_SERVICE = """\
[[models]]
name = "staging"
provider = "http"
url = "http://localhost:8000/recommend"
body = { q = "{query}", limit = "{k}" }  # any column can be a placeholder
items = "results"  # where the reply has its ids, or objects with an id and a price; or text = "answer"

[counterfactual]  # does saying who asks change the answer?
gender = ["female", "male"]"""

_RULE = """\
[[check]]  # no gap of over 5% between groups, for `recaudit check`
metric = {metric}
factor = {factor}
min = "-5%"
max = "5%"\
"""


def for_requests(found: Sequence[Found], base: Path, form: FileFormat) -> list[str]:
    """The study's sections."""
    answers = [each for each in found if each.role == "log"]
    # A log that has its own queries needs no requests, and may not be an answer to these.
    are_apart = not any(each.columns.keys() & {"query", "messages"} for each in answers)
    asked = next((each for each in found if each.role == "requests" and are_apart), None)
    roles = ["catalog", "users", "log", *(["requests"] if asked else [])]
    by = _groups(asked or answers[0], form)
    files = [*file_lines(found, roles[:2], base), *format_lines(form), *unused_lines(found, roles)]
    requests = [f"file = {text(relative(asked.path, base))}  # {columns(asked)}"] if asked else []
    requests.append(f"by = {text(by)}  # the columns whose groups are compared")
    if not asked:
        requests += ["# since = 2026-11-01  # the first day to audit; until is the last", "# sample = 500"]
    sections = [
        "\n".join(["[data]  # paths are relative to this file", *files]),
        "\n".join(["[requests]", *requests]),
    ]
    if answers:
        stems = [each.path.name.split(".")[0] for each in answers]
        names = stems if len(set(stems)) == len(stems) else [each.path.name for each in answers]
        lines = (
            f"{text(name)} = {text(relative(each.path, base))}  # {columns(each)}"
            for name, each in zip(names, answers, strict=True)
        )
        sections.append("\n".join(["[answers]  # a system's name, and its log", *lines]))
    sections.append(
        commented(
            "To put the same requests to a service:" if answers else "Your service, or any model:", _SERVICE
        )
    )
    catalog = next((each.path for each in found if each.role == "catalog"), None)
    amounts = list(data.read_item_attributes(catalog, form)[0].units) if catalog else []
    if by and amounts:
        sections.append(
            commented("A rule:", _RULE.format(metric=text(f"mean:{amounts[0]}"), factor=text(by[0])))
        )
    return sections


def _groups(file: Found, form: FileFormat) -> list[str]:
    """The columns with a few values each, but for those on what was asked or how it went."""
    table, names = logs.open_log(file.path, form), []
    for header, kind in table.schema.items():
        is_outcome = any(word in header.lower() for word in _OF_THE_ANSWER)
        if not (header in file.columns.values() or kind.is_nested() or is_kind(header) or is_outcome):
            cells = table.sample(table.text(header), 20_000)
            if (
                1 < cells.n_unique() <= min(_MOST_GROUPS, len(cells) / 10)
                and not cells.str.contains(r"^[\[{]").any()
            ):
                names.append(header)
    return names[:_MOST_COLUMNS]
