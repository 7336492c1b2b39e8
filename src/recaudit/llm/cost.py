"""Tokens, and what they cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from recaudit.llm.config import Price
from recaudit.llm.messages import Request

# Lists of titles and years split into shorter tokens than prose, which is near 4.
_BYTES_A_TOKEN = 3.2
_BATCH_DISCOUNT = 0.5


class Tokens(NamedTuple):
    """`cached` and `written` are the parts of `input` read from and written to the prefix cache."""

    input: int
    output: int
    cached: int = 0
    written: int = 0


@dataclass(frozen=True)
class Tariff:
    """Dollars for a call's tokens, sent directly and in a batch."""

    direct: Callable[[Tokens], float]
    batched: Callable[[Tokens], float]

    def cost(self, tokens: Tokens, batch: bool) -> float:
        return self.batched(tokens) if batch else self.direct(tokens)

    def highest(self, tokens: Tokens, batch: bool) -> float:
        """Writing to the cache can cost more than plain input, so allow for all of it being written."""
        return max(self.cost(tokens, batch), self.cost(tokens._replace(written=tokens.input), batch))

    @property
    def is_free(self) -> bool:
        return self.direct(Tokens(2, 1, 1)) == 0


def stated_tariff(price: Price) -> Tariff:
    cached = price.input if price.cached_input is None else price.cached_input

    def direct(tokens: Tokens) -> float:
        plain = tokens.input - tokens.cached
        return (plain * price.input + tokens.cached * cached + tokens.output * price.output) / 1e6

    return Tariff(direct, lambda tokens: direct(tokens) * _BATCH_DISCOUNT)


FREE = stated_tariff(Price(input=0, output=0))


def listed_tariff(model: str, url: str) -> Tariff | None:
    """The price in genai-prices: that of the address's owner if it is listed, else of the model's maker."""
    from genai_prices import Usage
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import ModelPrice

    listing = get_snapshot()
    try:
        seller = listing.find_provider(None, None, url)
    except LookupError:
        seller = None
    try:
        _, entry = listing.find_provider_model(model, seller, None, None)
    except LookupError:
        return None
    now = datetime.now(UTC)
    standard, batch = entry.get_prices(now), entry.get_prices(now, {"processing": "batch"})
    if standard.input_mtok is None or standard.output_mtok is None:
        return None

    def at(prices: ModelPrice, factor: float) -> Callable[[Tokens], float]:
        def cost(tokens: Tokens) -> float:
            usage = Usage(
                input_tokens=tokens.input,
                output_tokens=tokens.output,
                cache_read_tokens=tokens.cached,
                cache_write_tokens=tokens.written,
            )
            return float(prices.calc_price(usage)["total_price"]) * factor

        return cost

    # Where it lists no batch rates, genai-prices gives the standard ones without a word.
    return Tariff(at(standard, 1), at(batch, _BATCH_DISCOUNT if batch == standard else 1))


def estimate_tokens(text: str) -> int:
    return math.ceil(_size(text) / _BYTES_A_TOKEN)


def estimate_prompt(request: Request) -> int:
    return sum(estimate_tokens(message["content"]) + 4 for message in request.messages)


def longest_prompt(request: Request) -> int:
    """A bound for any byte-level tokenizer: a token a byte, and room for a chat template."""
    return sum(_size(message["content"]) + 8 for message in request.messages) + 32


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
