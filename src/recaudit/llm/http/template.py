"""A service's address, headers and body, and the call that they make of one request's values."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from recaudit.placeholders import PLACEHOLDER, as_text, fill, names_in

VARIABLE = re.compile(r"\$\{([A-Z_][A-Z0-9_]*)\}")
"""A secret from the environment. Only capitals, so that `under ${budget}` is an amount of dollars."""

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NOT_IN_A_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_FRAMING = {"content-length", "transfer-encoding"}
_URL_SYNTAX = "%/?:@!$&'()*+,;=[]"


class Rendered(NamedTuple):
    target: str
    """The path and the query, percent-encoded."""
    headers: dict[str, str]
    body: Any


class Place(NamedTuple):
    """One text of a template, and the name of the parameter, header or key that has it."""

    setting: str
    name: str
    text: str


@dataclass(frozen=True)
class CallTemplate:
    """The template is taken apart before any value is put in, so a value cannot change a call's shape."""

    url: str
    headers: Mapping[str, str]
    body: Mapping[str, Any] | None

    @cached_property
    def address(self) -> SplitResult:
        return urlsplit(self.url)

    @cached_property
    def _parameters(self) -> list[tuple[str, str, str]]:
        return [pair.partition("=") for pair in self.address.query.split("&") if pair]

    def places(self) -> Iterator[Place]:
        yield Place("url", "", self.address.path)
        yield from (Place("url", name, text) for name, _, text in self._parameters)
        yield from (Place("headers", name, text) for name, text in self.headers.items())
        yield from _places_in(self.body, "")

    @cached_property
    def placeholders(self) -> list[str]:
        literal = (piece for place in self.places() for piece in VARIABLE.split(place.text)[::2])
        return list(dict.fromkeys(name for piece in literal for name in names_in(piece)))

    @cached_property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for place in self.places() for name in VARIABLE.findall(place.text)))

    def validate(self) -> None:
        """Raise `ValueError` for what no request could mend. It quotes no value, which may be a secret."""
        self._validate_url()
        for name, text in self.headers.items():
            if not _HEADER_NAME.fullmatch(name) or _NOT_IN_A_HEADER.search(text):
                raise ValueError('write each of headers on one line, as Some-Name = "its value"')
            if name.lower() in _FRAMING:
                raise ValueError(f"headers may not set {name}, which follows from the body: remove it")
            if name.lower() == "host" and PLACEHOLDER.search(text):
                raise ValueError("a request may not choose where it is sent: write the Host header in full")
        if len({name.lower() for name in self.headers}) < len(self.headers):
            raise ValueError("headers has one name twice, in different capitals: remove one")
        for setting, name, _ in self.places():
            if names_in(name):
                raise ValueError(f"{setting} has a placeholder in a name: put placeholders in values only")

    def _validate_url(self) -> None:
        try:
            address = self.address
            if re.search(r"[{}$]", address.netloc.rpartition("@")[2]) or self.url.startswith(("{", "$")):
                problem = "url may have placeholders and variables only in its path and query: write the host"
            elif address.scheme in ("http", "https") and address.hostname and address.port != 0:
                address.hostname.encode("idna")
                problem = ""
            else:
                raise ValueError
        except ValueError:
            problem = "url is not a full address: write one such as http://localhost:8000/recommend"
        if problem:
            raise ValueError(problem)
        if "#" in self.url or not self.url.isprintable():
            raise ValueError("url has a # or a control character, which is never sent: percent-encode it")

    def render(self, values: Mapping[str, Any], secrets: Mapping[str, str] | None = None) -> Rendered:
        """Without `secrets`, each variable stays as its name."""

        def text(template: str, write: Callable[[object], str] = as_text) -> str:
            pieces = VARIABLE.split(template)
            pieces[::2] = [fill(piece, values, write) for piece in pieces[::2]]
            pieces[1::2] = [write(secrets[name] if secrets else f"${{{name}}}") for name in pieces[1::2]]
            return "".join(pieces)

        def is_sent(template: object) -> bool:
            return (name := _whole(template)) is None or values[name] is not None

        def json_value(template: Any) -> Any:
            if isinstance(template, dict):
                return {key: json_value(one) for key, one in template.items() if is_sent(one)}
            if isinstance(template, list):
                return [json_value(one) for one in template if is_sent(one)]
            if name := _whole(template):
                return values[name]
            return text(template) if isinstance(template, str) else template

        query = "&".join(
            name + equals + text(one, encoded) for name, equals, one in self._parameters if is_sent(one)
        )
        target = (text(self.address.path, encoded) or "/") + (query and f"?{query}")
        headers = {name: text(one).strip(" \t") for name, one in self.headers.items() if is_sent(one)}
        return Rendered(quote(target, safe=_URL_SYNTAX), headers, json_value(self.body))

    def obstacle(self, call: Rendered) -> str | None:
        """Why `call` would not arrive with its values as data, if it would not."""
        segments = call.target.partition("?")[0].split("/")
        for written, sent in zip(self.address.path.split("/"), segments, strict=False):
            # Servers and proxies resolve these even when they are percent-encoded.
            if sent in ("", ".", "..") and sent != written:
                return (
                    f"{written} in url is empty or only dots, which would name another address: "
                    "give it a value, or send it in the query or the body"
                )
        for name, text in call.headers.items():
            if _NOT_IN_A_HEADER.search(text):
                return (
                    f"the header {name} cannot hold a line break or a control character: "
                    "send that value in the query or the body"
                )
        return None


def encoded(value: object) -> str:
    """A value as it is written in an address."""
    return quote(as_text(value), safe="", errors="surrogatepass")


def _whole(template: object) -> str | None:
    """The name of the placeholder that is all of `template`."""
    found = PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    return found[2] if found else None


def _places_in(body: object, name: str) -> Iterator[Place]:
    yield Place("body", name, body if isinstance(body, str) else "")
    if isinstance(body, dict):
        for key, one in body.items():
            yield from _places_in(one, key)
    elif isinstance(body, list):
        for one in body:
            yield from _places_in(one, name)
