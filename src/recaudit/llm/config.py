"""The `[[models]]` and `[budget]` sections of a study."""

import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, PrivateAttr, model_validator

from recaudit.errors import InputError
from recaudit.llm.http.credentials import refuse_exposed_secrets
from recaudit.llm.http.selection import Selection
from recaudit.llm.http.template import CallTemplate
from recaudit.llm.messages import Answer, Message, Request
from recaudit.settings import Settings

ModelFunction = Callable[[list[Message]], str | Answer | Awaitable[str | Answer]]
Dollars = Annotated[float, Field(ge=0)]

REGION = r"^[a-z][a-z0-9-]*$"
PROJECT = r"^[\w-][\w.:-]*$"

_SERVED = {
    "base_url",
    "api_key_env",
    "timeout",
    "price",
    "structured",
    "extra",
    "max_tokens",
    "mixed_versions",
    "headers",
}
_SAMPLED = {"temperature", "seed"}
_HIDING = {"fair_prompts", "hide", "choices"}
_TAKES = {
    "local": {"device", "dtype", "batch_size", "revision", "search", "max_tokens", *_SAMPLED, *_HIDING},
    "openai": {"api", "batch", *_SERVED, *_SAMPLED},
    "azure": {"api", "api_version", "sign_in", *_SERVED, *_SAMPLED},
    "bedrock": {"region", "sign_in", "temperature", *_SERVED},
    "vertex": {"project", "region", "sign_in", *_SERVED, *_SAMPLED},
    "anthropic": {"batch", *_SERVED},
    "ollama": {*_SERVED, *_SAMPLED},
    "http": {
        "url",
        "method",
        "body",
        "headers",
        "items",
        "text",
        "version",
        "rate",
        "api_key_env",
        "timeout",
    },
    "python": {"timeout", "price", "revision", "max_tokens", "mixed_versions"},
}
_OUTSIDE_TAKES = {"revision", *_SERVED, *_SAMPLED} - {"structured", "headers"}
_ANTHROPIC_REFUSES = {"top_p", "top_k"}
# These have settings of their own, or would break the bound on a call's cost or the reading of its answer.
_NOT_EXTRA = {
    *("model", "messages", "system", "stream", "n", "best_of", "api_key", "temperature", "seed"),
    *("max_tokens", "max_completion_tokens", "num_predict", "n_predict", "max_output_tokens", "maxTokens"),
    *("input", "previous_response_id", "conversation", "background"),
}
_NESTED = ("options", "inferenceConfig", "additionalModelRequestFields")
# Only a head start, which spares a first call: any model gets more room when its replies show the need.
# The limit is in the journal's keys, so a name added here would have its answers paid for again.
_REASONING_MODEL = re.compile(
    r"(^|/)(o\d|gpt-([5-9]|oss)|gemini-(2\.5|[3-9])|claude-[a-z]+-[5-9])|deepseek-r|qwq|qwen3|thinking|reason",
    re.IGNORECASE,
)
_REASONING_EXTRA = {"reasoning_effort", "reasoning", "thinking", "think"}


def plain_address(url: str) -> str:
    """Check that `url` can be recorded: a web address with no key in it."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a full address, such as http://localhost:8080/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("leave keys and queries out of the address: name the key's variable in api_key_env")
    return url.rstrip("/")


class Price(Settings):
    """Dollars a million tokens, before any batch discount."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    """For tokens read from the provider's prefix cache. By default, the same as `input`."""
    cache_write: Dollars | None = None
    """For tokens written to that cache. By default, 1.25 times `input`."""
    call: Dollars | None = None
    """The most dollars that one call costs besides its tokens, as for a web search. With 0, it vouches that
    the fields in `extra` cost nothing."""


class BudgetConfig(Settings):
    """The most that a study may spend."""

    usd: Dollars
    """A hard cap over all models and all runs in one output folder, calls in flight included."""


class ModelConfig(Settings):
    """One model and how it is asked."""

    # A key pasted into the wrong setting must not come back in an error message.
    model_config = ConfigDict(hide_input_in_errors=True)

    name: str = Field(min_length=1)
    """The model's name in the results."""
    provider: str
    """`local`, `openai` (or a compatible server), `anthropic`, `azure`, `bedrock`, `vertex`, `ollama`,
    `http`, or "module:object"."""
    model: str = ""
    """The provider's name for the model, except for `http`. For `local`, a Hugging Face name or a folder."""
    system: str | None = None
    """Your own system prompt."""
    template: str | None = None
    """Your own user message, with placeholders such as `{query}`."""
    decoding: Literal["catalog", "free"] = "free"
    """`catalog`, the default for a local model, holds it to the catalogue's titles."""
    max_tokens: int | None = Field(None, ge=1)
    """The longest answer: by default 100 an item, and at least 1,000. Reasoning gets room on top."""
    temperature: float | None = Field(None, ge=0, le=2)
    """By default 0, where the model takes a temperature."""
    seed: int | None = Field(None, ge=0)
    """Each call's sampling seed is derived from this, its messages and its repeat."""

    base_url: Annotated[str, AfterValidator(plain_address)] | None = None
    """The server's address. By default, the provider's own."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable that holds the key for `base_url`, or a bearer token for `url`."""
    concurrency: int = Field(32, ge=1, le=4096)
    """The most calls in flight. Fewer are sent while the service limits the rate."""
    timeout: float | None = Field(None, gt=0)
    """Seconds before a call is sent again. By default it follows how long answers have taken."""
    price: Price | None = None
    """Dollars a million tokens. By default, looked up by `model`."""
    batch: bool = False
    """Use the provider's Batch API: half the price, and up to 24 hours."""
    structured: bool = False
    """Ask for JSON: `{"recommendations": [{"title", "year", "creator"}]}`."""
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    """More fields for the request's body, such as `reasoning_effort`."""
    mixed_versions: bool = False
    """Score answers as one system though they name different models, as a router's do."""

    api: Literal["chat", "responses"] = "chat"
    """Which of OpenAI's APIs is called, there or at Azure."""
    api_version: str | None = Field(None, pattern=r"^[\w.-]+$")
    """A dated version of Azure's API, such as `2024-10-21`. By default, its v1 API is called."""
    region: str | None = Field(None, pattern=REGION)
    """Bedrock's region or Vertex's location. By default, from the cloud's environment variable."""
    project: str | None = Field(None, pattern=PROJECT)
    """The Google Cloud project. By default, `GOOGLE_CLOUD_PROJECT`."""
    sign_in: bool = False
    """Sign in as the cloud's SDK does, though a key is set or `base_url` is not the cloud's own."""

    url: str | None = None
    """A service's address. Its path and query may have placeholders such as `{user_id}`."""
    method: Literal["GET", "POST", "PUT"] | None = None
    """By default POST where there is a `body`, and otherwise GET."""
    body: dict[str, JsonValue] | None = None
    """What a service is sent, as JSON. Its values may have placeholders."""
    headers: dict[str, str] = Field(default_factory=dict)
    """A service's or a gateway's headers. Here, in `url` and in `body`, `${NAME}` is from the environment."""
    items: str | None = None
    """A JMESPath to the ids in a service's reply, such as `results[].sku`."""
    text: str | None = None
    """A JMESPath to the text in a service's reply, in place of `items`. `@` is all of a plain reply."""
    version: str | None = None
    """The version of a service. Its answers are replayed until this changes."""
    rate: float | None = Field(None, gt=0)
    """The most calls a second to a service."""

    device: str = "auto"
    """Where a local model runs: `auto`, `cpu`, `cuda`, `cuda:1`, `mps`."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """A local model's precision."""
    batch_size: int | None = Field(None, ge=1)
    """How many prompts a local model decodes at once."""
    revision: str | None = None
    """A local model's branch, tag or commit; or the version of a Python function."""
    search: Literal["whole", "exact", "greedy", "varied"] = "whole"
    """Catalogue decoding ranks `whole` titles by probability, or writes them token by token (`greedy`)."""
    fair_prompts: str | None = Field(None, min_length=1)
    """The folder that `recaudit fair prompts` wrote for this local model."""
    hide: list[str] = []
    """The attributes that its fair prompts hide for everyone."""
    choices: str | None = Field(None, min_length=1)
    """A file of what each of the study's users hides besides, with the columns user_id and hide."""

    _function: ModelFunction | None = PrivateAttr(None)

    @classmethod
    def from_callable(cls, function: ModelFunction, name: str, **settings: Any) -> Self:
        """Make a model of a function or async function from messages to text.

        The journal knows it by `name` and `revision`, or else by `name` and all the code and values that it
        reaches. It may return an `Answer` to report its own tokens and cost.
        """
        config = cls(name=name, provider="python", model=name, **settings)
        config._function = function
        return config

    @property
    def function(self) -> ModelFunction | None:
        return self._function

    @property
    def placeholders(self) -> list[str]:
        """The names in a service's `url`, `headers` and `body`, which each request's `fields` must have."""
        return self.call_template.placeholders

    @property
    def call_template(self) -> CallTemplate:
        bearer = {"Authorization": f"Bearer ${{{self.api_key_env}}}"} if self.api_key_env else {}
        return CallTemplate(self.url or "", self.headers | bearer, self.body)

    @property
    def selection(self) -> Selection:
        return Selection("text", self.text or "") if self.items is None else Selection("items", self.items)

    @property
    def extra_names(self) -> set[str]:
        """The fields in `extra`, with those of the tables in it that hold generation settings."""
        tables = [self.extra, *(self.extra.get(name) for name in _NESTED)]
        return {name for table in tables if isinstance(table, dict) for name in table}

    @property
    def is_claude_on_vertex(self) -> bool:
        return self.provider == "vertex" and self.model.removeprefix("anthropic/").startswith("claude")

    @property
    def reasons(self) -> bool:
        """Whether the model is likely to spend output tokens on hidden reasoning."""
        names = self.extra_names if self.provider == "bedrock" else self.extra.keys()
        return bool(_REASONING_MODEL.search(self.model) or _REASONING_EXTRA & names)

    @property
    def searches_whole_titles(self) -> bool:
        """Whether its lists are ranked by the probability of whole titles, which a `Prior` needs."""
        return self.decoding == "catalog" and self.search in ("whole", "exact")

    def require_whole_titles(self) -> None:
        """Raise `InputError` unless the model can honour a `Prior`."""
        if not self.searches_whole_titles:
            raise InputError(
                f'model "{self.name}" gives no probabilities of whole titles to take a prior from: '
                'use provider = "local" with decoding = "catalog" and search = "whole"'
            )

    def hidden(self, request: Request) -> list[str]:
        """All that is to be hidden in `request`. It raises `InputError` if the model has no means to."""
        if request.hide and not self.fair_prompts:
            raise InputError(
                f'a request hides {request.hide[0]}, but model "{self.name}" has no fair prompts: '
                'use provider = "local", and set fair_prompts'
            )
        return sorted({*self.hide, *request.hide})

    def token_limit(self, k: int) -> int:
        """The most tokens in an answer of `k` items."""
        return self.max_tokens or max(1000, 100 * k) + 8000 * self.reasons

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_provider(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("provider") == "local":
            return {"decoding": "catalog", **given}
        if isinstance(given, dict) and given.get("provider") == "http":
            return {"model": given.get("name"), **given}
        return given

    @model_validator(mode="after")
    def _provider_takes_every_setting(self) -> Self:
        for setting in sorted(set().union(*_TAKES.values()) - _TAKES.get(self.provider, _OUTSIDE_TAKES)):
            default = type(self).model_fields[setting].get_default(call_default_factory=True)
            if getattr(self, setting) != default:
                raise ValueError(f'provider "{self.provider}" does not take {setting}: remove it')
        if (self.hide or self.choices) and not self.fair_prompts:
            raise ValueError("hide and choices need fair_prompts: name the folder of recaudit fair prompts")
        if not self.model:
            raise ValueError("model is missing; add it")
        if self.decoding == "catalog" and self.provider != "local":
            raise ValueError('decoding = "catalog" needs provider = "local": remove it')
        given = self.extra_names
        if clash := sorted(given & _NOT_EXTRA):
            raise ValueError(
                f"extra may not set {clash[0]}: remove it, or use the model's own setting for it"
            )
        if self.provider == "anthropic" and (refused := sorted(given & _ANTHROPIC_REFUSES)):
            raise ValueError(f'provider "anthropic" does not take {refused[0]}: remove it from extra')
        for setting in sorted(_SAMPLED):
            if self.is_claude_on_vertex and getattr(self, setting) is not None:
                raise ValueError(f"Claude does not take {setting}: remove it")
        if self.api == "responses" and self.seed is not None:
            raise ValueError('api = "responses" does not take seed: remove one')
        if self.sign_in and self.api_key_env:
            raise ValueError("sign_in and api_key_env both say how to authenticate: remove one")
        return self

    @model_validator(mode="after")
    def _headers_can_be_sent(self) -> Self:
        if self.provider == "http" or not self.headers:
            return self
        if (self.api_key_env or self.sign_in) and "authorization" in map(str.lower, self.headers):
            raise ValueError("headers may not set Authorization beside api_key_env or sign_in: remove one")
        template = CallTemplate(self.base_url or "https://localhost", self.headers, None)
        template.validate()
        if template.placeholders or not all(text.isascii() for text in self.headers.values()):
            raise ValueError("write a model's headers in ASCII, with ${NAME} for a variable in capitals")
        refuse_exposed_secrets(template)
        return self

    @model_validator(mode="after")
    def _service_can_be_called(self) -> Self:
        if self.provider != "http":
            return self
        if not self.url:
            raise ValueError("url is missing; add it")
        if (self.items is None) == (self.text is None):
            raise ValueError(
                'say where the reply has its answer, with one of items = "results[].sku" and text = "answer"'
            )
        if self.api_key_env and "authorization" in map(str.lower, self.headers):
            raise ValueError("api_key_env and headers both set Authorization: remove one")
        self.call_template.validate()
        refuse_exposed_secrets(self.call_template)
        _ = self.selection
        return self
