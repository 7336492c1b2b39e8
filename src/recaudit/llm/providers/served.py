"""What every provider behind HTTP shares: the client, the settings that are sent, and reading the reply."""

import json
import os
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import aiohttp
import httpx2

from recaudit.llm.config import ModelConfig
from recaudit.llm.cost import Tariff, Tokens, listed_tariff, stated_tariff
from recaudit.llm.endpoint import Endpoint, find_endpoint, redact
from recaudit.llm.failures import Failure, FailureKind, classify
from recaudit.llm.messages import UNREAD, Answer, Request
from recaudit.llm.providers.base import Caller
from recaudit.llm.providers.bodies import LONGEST_REPLY, cut_short
from recaudit.llm.providers.connections import CONNECT, KEEP_ALIVE, connection_failure
from recaudit.replies import Finish


def _record(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


RECOMMENDATIONS = _record(
    recommendations={
        "type": "array",
        "items": _record(
            title={"type": "string"}, year={"type": ["integer", "null"]}, creator={"type": ["string", "null"]}
        ),
    }
)
# Services add the schema to the prompt, with instructions of their own.
_SCHEMA_TOKENS = 1000
_CHANGES_THE_PRICE = {"service_tier", "speed", "inference_geo", "tools", "web_search_options", "models"}
_NOT_TAKEN = re.compile(
    r"unsupported|not support|unknown|unrecogni[sz]ed|unexpected|not permitted|not allowed|deprecated",
    re.IGNORECASE,
)
_NO_ROUTE = "handle the requested parameters"  # OpenRouter does not say which


class Served(Caller):
    """Bodies go through the SDK's `post` as JSON, because its typed methods cost several times the CPU."""

    path: str
    sdk: Any

    def __init__(self, model: ModelConfig) -> None:
        self.endpoint = find_endpoint(model)
        tariff = stated_tariff(model.price) if model.price else self.default_tariff(model, self.endpoint)
        own = self.endpoint.is_on_this_machine
        super().__init__(model, f"{model.model} at {self.endpoint.url}", tariff, own=own)

    @staticmethod
    def default_tariff(model: ModelConfig, endpoint: Endpoint) -> Tariff | None:
        return None if _CHANGES_THE_PRICE & model.extra.keys() else listed_tariff(model.model, endpoint.url)

    @abstractmethod
    def make_client(self, **options: Any) -> Any:
        """The SDK's async client."""

    @abstractmethod
    def parameters(self, limit: int, seed: int | None) -> dict[str, Any]:
        """The generation settings, in the provider's words, before `extra` is laid over them."""

    @abstractmethod
    def read(self, reply: Any) -> Answer:
        """The answer in a successful response, or raise `Failure`."""

    def optional_defaults(self) -> set[str]:
        """Parameters that the user did not ask for, which may be left out if the model refuses them."""
        return {"temperature"} if self.model.temperature is None else set()

    def settings(self, request: Request) -> dict[str, Any]:
        seed = self.model.seed
        if seed is not None:
            # With one seed for all calls, repeats would look stable and different prompts would look alike.
            digest = blake2b(encode([seed, request.repeat, request.messages]), digest_size=4).digest()
            seed = int.from_bytes(digest) >> 1
        left_out = self.refused_defaults and self.refused_defaults & self.optional_defaults()
        parameters = self.parameters(self.model.token_limit(request.k), seed)
        sent = {
            name: value for name, value in parameters.items() if value is not None and name not in left_out
        }
        return _overlay(sent, self.model.extra)

    def identity(self, request: Request) -> dict[str, Any]:
        return {"api": self.path, **self.settings(request)}

    def body(self, request: Request, shared: int) -> dict[str, Any]:
        return {"model": self.model.model, "messages": request.messages, **self.settings(request)}

    def most_tokens(self, request: Request) -> Tokens:
        most = super().most_tokens(request)
        return most._replace(input=most.input + _SCHEMA_TOKENS) if self.model.structured else most

    def check(self, requests: Sequence[Request]) -> None:
        self.endpoint.key()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        self._key = self.endpoint.key()
        http = self.sdk.DefaultAioHttpClient(
            limits=httpx2.Limits(max_connections=self.model.concurrency, keepalive_expiry=KEEP_ALIVE),
            follow_redirects=False,
            event_hooks={"response": [cut_short]},
            trust_env=not self.endpoint.is_on_this_machine,
        )
        # The SDKs' own retries could be billed again without the journal knowing.
        self.client = self.make_client(
            api_key=self._key or "none",
            base_url=self.endpoint.url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT, read=600 if self.model.batch else None),
            http_client=http,
        )
        self.options = {"headers": self._withheld_headers()}
        async with self.client:
            yield

    def _withheld_headers(self) -> dict[str, Any]:
        """The SDKs add account details from the environment, whatever the address."""
        vendor = self.sdk.__name__.upper()
        names = [] if self._key else ["Authorization"]
        if self.endpoint.key_variable != f"{vendor}_API_KEY":
            custom = os.environ.get(f"{vendor}_CUSTOM_HEADERS", "").splitlines()
            names += [
                "OpenAI-Organization",
                "OpenAI-Project",
                *(line.split(":")[0].strip() for line in custom),
            ]
        headers: dict[str, Any] = dict.fromkeys(names, self.sdk.omit)
        return headers | ({"Authorization": f"Bearer {self._key}"} if self._key else {})

    async def call(self, request: Request, shared: int) -> Answer:
        with self.failures():
            reply = await self.post(self.path, encode(self.body(request, shared)))
            answer = UNREAD if len(reply) > LONGEST_REPLY else self.read(json.loads(reply))
            return replace(answer, settings=self.settings(request))

    async def post(self, path: str, content: bytes) -> bytes:
        response = await self.client.post(
            self.endpoint.url + path, content=content, cast_to=httpx2.Response, options=self.options
        )
        return bytes(response.content)

    async def get(self, path: str, **query: Any) -> bytes:
        response = await self.client.get(
            path, cast_to=httpx2.Response, options={**self.options, "params": query}
        )
        return bytes(response.content)

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Raise whatever goes wrong with a call as a `Failure` that quotes no key."""
        try:
            yield
            return
        except Failure as raised:
            failure = raised
        except self.sdk.APIStatusError as error:
            failure = classify(error.response.status_code, error.response.headers, error.body)
        except (self.sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            failure = connection_failure(error, self.endpoint.url, "base_url")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            reason = f"the reply is not what this provider sends: check provider and base_url ({error!r:.60})"
            failure = Failure(FailureKind.PASSING, reason, billed=True, attempts=5)
        raise self.explained(failure) from None

    def explained(self, failure: Failure) -> Failure:
        """Remove any key from the reason, and recognise a parameter that the model does not take."""
        said = redact(failure.said, self._key)
        if parameter := self._refused_parameter(said):
            optional = parameter in self.optional_defaults() - self.refused_defaults - self.model.extra.keys()
            reason = f"the model does not take {parameter} as set: change or remove it {said}"
            return Failure(FailureKind.FATAL, reason, parameter=parameter if optional else None)
        return replace(failure, reason=redact(failure.reason, self._key), said=said)

    def _refused_parameter(self, said: str) -> str | None:
        sent = self.settings(Request(())).keys()
        if _NO_ROUTE in said:
            return "temperature" if "temperature" in sent & self.optional_defaults() else None
        named = (word for word in re.findall(r"\w+", said) if word in sent)
        return next(named, None) if _NOT_TAKEN.search(said) else None


def make_answer(
    text: str | None,
    finish: Finish,
    reason: object,
    tokens: Tokens | None,
    version: object,
    fingerprint: str = "",
) -> Answer:
    """A reply with no text is a failed call and not an empty list, unless the model refused."""
    if finish == "length" and not (text or "").strip():
        why = "the model used all its tokens before it began to answer: raise max_tokens"
        raise Failure(FailureKind.PASSING, why, billed=True, tokens=tokens, attempts=2)
    if text is None and finish != "refusal":
        raise Failure(FailureKind.PASSING, "the reply had no content", billed=True, tokens=tokens, attempts=6)
    used = tokens or Tokens(0, 0)
    return Answer(
        text=text or "",
        finish=finish,
        input_tokens=used.input,
        output_tokens=used.output,
        latency=0.0,
        model_version=str(version or ""),
        cost=None,
        cached_tokens=used.cached,
        cache_write_tokens=used.written,
        estimated=tokens is None,
        finish_reason=str(reason or ""),
        fingerprint=fingerprint,
    )


def unfinished(reason: object, tokens: Tokens | None) -> Failure:
    return Failure(
        FailureKind.PASSING, f"the model did not finish ({reason})", billed=True, tokens=tokens, attempts=6
    )


def number(usage: Mapping[str, Any] | None, name: str) -> int:
    return max(int((usage or {}).get(name) or 0), 0)


def text_of(content: Any) -> str | None:
    """The text in a message's content, which may be a list of blocks that include reasoning."""
    if content is None or isinstance(content, str):
        return content
    texts = [block["text"] for block in content if block["type"] == "text"]
    return "".join(texts) if texts else None


def encode(body: object) -> bytes:
    return json.dumps(body).encode()


def _overlay(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in over.items():
        under = merged.get(name)
        if isinstance(value, dict) and isinstance(under, dict):
            value = _overlay(under, value)
        elif isinstance(value, list) and isinstance(under, list):
            value = [*under, *value]
        merged[name] = value
    return merged
