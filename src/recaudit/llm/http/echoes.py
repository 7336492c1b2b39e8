"""A service may repeat what it was sent. Its errors reach the report, and its answers the journal."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from recaudit.llm.endpoint import redact
from recaudit.llm.http.template import encoded

# Characters. Anything shorter turns up by chance.
_SHORTEST_IN_AN_ERROR = 4
_SHORTEST_IN_AN_ANSWER = 8


class Echoes:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        spelt = [(spelling, name) for name, secret in secrets.items() for spelling in _spellings(secret)]
        self._secrets = secrets
        self._spellings = sorted(spelt, key=lambda pair: -len(pair[0]))

    def secret_in(self, answer: str) -> str | None:
        """The variable whose secret `answer` repeats."""
        for spelling, name in self._spellings:
            if len(self._secrets[name]) >= _SHORTEST_IN_AN_ANSWER and spelling in answer:
                return name
        return None

    def removed_from(self, message: str, values: Mapping[str, Any]) -> str:
        """One line with names in place of secrets and values, so that like failures are counted together."""
        for spelling, name in self._spellings:
            if len(self._secrets[name]) >= _SHORTEST_IN_AN_ERROR:
                message = message.replace(spelling, "[key]")
        names = {
            spelling: name
            for name, value in values.items()
            for text in _texts(value)
            for spelling in _spellings(text)
            if spelling.strip() and spelling in message
        }
        if names:
            either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
            message = re.sub(rf"(?<![^\W_])({either})(?![^\W_])", lambda one: f"{{{names[one[0]]}}}", message)
        return redact(message)


def _spellings(text: str) -> set[str]:
    """`text` as it is, and as addresses, JSON and Python write it."""
    in_addresses = (write(text, errors="surrogatepass") for write in (quote, quote_plus))
    quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
    return {text, encoded(text), *in_addresses, *(one[1:-1] for one in quoted)}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from _texts([one for key, one in value.items() if key != "role"])
    elif isinstance(value, list | tuple):
        for one in value:
            yield from _texts(one)
    elif value is not None:
        yield str(value)
