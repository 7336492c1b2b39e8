"""Where a model is served, and which key belongs there."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address
from urllib.parse import urlsplit

from recaudit.errors import InputError
from recaudit.llm.config import ModelConfig, plain_address

OPENAI = "api.openai.com"
OPENROUTER = "openrouter.ai"

_KEY_OF_HOST = {
    OPENAI: "OPENAI_API_KEY",
    "eu.api.openai.com": "OPENAI_API_KEY",
    "us.api.openai.com": "OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    OPENROUTER: "OPENROUTER_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "ollama.com": "OLLAMA_API_KEY",
}
_DEFAULT_URL = {
    "openai": f"https://{OPENAI}/v1",
    "anthropic": "https://api.anthropic.com",
    "ollama": "http://localhost:11434",
}
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_KEY_SHAPE = re.compile(r"\bsk-[\w*.-]{6,}|(?<=://)[^\s/@]+(?=@)")
"""An API key, or the login in an address such as a proxy's."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_variable: str | None
    """The environment variable with this address's key. Without one, no key is sent."""

    @cached_property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_well_known(self) -> bool:
        return self.host in _KEY_OF_HOST

    @property
    def is_on_this_machine(self) -> bool:
        try:
            address = ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified

    def key(self) -> str | None:
        if self.key_variable is None:
            return None
        key = os.environ.get(self.key_variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise InputError(
                f"{self.host} needs a key: set the environment variable {self.key_variable} to it"
            )
        return key


def find_endpoint(model: ModelConfig) -> Endpoint:
    """The study's `base_url`, else the SDK's variable for one, else the provider's own address."""
    url, paired_key = model.base_url, None
    prefix = model.provider.upper()
    if url is None and (from_environment := os.environ.get(f"{prefix}_BASE_URL")):
        try:
            url = plain_address(from_environment)
        except ValueError as error:
            raise InputError(f"{prefix}_BASE_URL: {error}") from None
        # The SDKs read these two variables as a pair, so the key was put there for this address.
        paired_key = f"{prefix}_API_KEY" if os.environ.get(f"{prefix}_API_KEY") else None
    url = url or _DEFAULT_URL[model.provider]
    if model.provider != "openai":
        url = url.removesuffix("/v1")
    parts = urlsplit(url)
    hosts_key = _KEY_OF_HOST.get(parts.hostname or "")
    if hosts_key and parts.scheme != "https":
        raise InputError(
            f"model {model.name}: a key may not travel to {parts.hostname} in the clear: use https"
        )
    return Endpoint(url, model.api_key_env or paired_key or hosts_key)


def redact(text: str, key: str | None = None) -> str:
    """Make one short line of someone else's error message, less any key that it quotes."""
    text = text[: 2**16]
    secrets = [value for name, value in os.environ.items() if len(value) >= 8 and _SECRET_NAME.search(name)]
    for secret in sorted([key, *secrets] if key else secrets, key=len, reverse=True):
        text = text.replace(secret, "[key]")
    line = " ".join(_KEY_SHAPE.sub("[key]", text).split())[:300]
    return "".join(character if character.isprintable() else "?" for character in line)
