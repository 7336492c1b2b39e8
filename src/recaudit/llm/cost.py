"""Tokens, and what they cost."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from recaudit.llm.config import Price
from recaudit.llm.messages import Request

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# Lists of titles and years split into shorter tokens than prose, which is near 4.
_BYTES_A_TOKEN = 3


class Tokens(NamedTuple):
    """`cached` and `written` are the parts of `input` read from and written to the prefix cache."""

    input: int
    output: int
    cached: int = 0
    written: int = 0


class Rates(NamedTuple):
    """Dollars a million tokens of each kind, and a million calls, for prompts of over `above` tokens."""

    input: float
    output: float
    cached: float
    written: float
    call: float = 0.0
    above: int = -1

    def halved(self) -> "Rates":
        given, made, cached, written, call = (rate / 2 for rate in self[:-1])
        return Rates(given, made, cached, written, call, self.above)


@dataclass(frozen=True)
class Tariff:
    """Rates for calls sent directly and in a batch, those for the longest prompts first."""

    direct: tuple[Rates, ...]
    batched: tuple[Rates, ...]

    def cost(self, tokens: Tokens, batch: bool) -> float:
        tiers = self.batched if batch else self.direct
        rates = next(rates for rates in tiers if tokens.input > rates.above)
        plain = tokens.input - tokens.cached - tokens.written
        prompt = plain * rates.input + tokens.cached * rates.cached + tokens.written * rates.written
        return (prompt + tokens.output * rates.output + rates.call) / 1e6

    def highest(self, tokens: Tokens, batch: bool) -> float:
        """The cache can cost more than plain input, so allow for the whole prompt at the dearest rate."""
        given, made = tokens.input, tokens.output
        ways = (tokens, Tokens(given, made, cached=given), Tokens(given, made, written=given))
        return max(self.cost(way, batch) for way in ways)

    @property
    def is_free(self) -> bool:
        return self.cost(Tokens(2, 1, 1), batch=False) == 0


def stated_tariff(price: Price) -> Tariff:
    cached = price.input if price.cached_input is None else price.cached_input
    rates = Rates(price.input, price.output, cached, price.input)
    return Tariff((rates,), (rates.halved(),))


FREE = stated_tariff(Price(input=0, output=0))


def listed_tariff(model: str, url: str) -> Tariff | None:
    """The price in genai-prices: that of the address's owner if it is listed, else of the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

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
    prices = entry.get_prices(now)
    if prices.input_mtok is None or prices.output_mtok is None:
        return None
    direct, batched = _rates(prices), _rates(entry.get_prices(now, {"processing": "batch"}))
    # Where it lists no batch rates, genai-prices gives the standard ones without a word.
    return Tariff(direct, tuple(rates.halved() for rates in direct) if batched == direct else batched)


def _rates(prices: "ModelPrice") -> tuple[Rates, ...]:
    """Take the rates out once, because genai-prices needs as long to price a call as we need to make it."""
    from genai_prices.types import TieredPrices, calc_unit_price

    cache = (
        prices.input_mtok if price is None else price
        for price in (prices.cache_read_mtok, prices.cache_write_mtok)
    )
    listed = [prices.input_mtok, prices.output_mtok, *cache]
    starts = {tier.start for price in listed if isinstance(price, TieredPrices) for tier in price.tiers}
    call = float(calc_unit_price(prices.requests_kcount, 1000, 0, 1))
    tiers = []
    for above in sorted({-1, *starts}, reverse=True):
        given, made, cached, written = (float(calc_unit_price(price, 1, above + 1, 1)) for price in listed)
        tiers.append(Rates(given, made, cached, written, call, above))
    return tuple(tiers)


def estimate_tokens(text: str) -> int:
    return math.ceil(_size(text) / _BYTES_A_TOKEN)


def estimate_prompt(request: Request) -> int:
    return sum(estimate_tokens(message["content"]) + 4 for message in request.messages)


def longest_prompt(request: Request) -> int:
    """A bound for any byte-level tokenizer: a token a byte, and room for a chat template."""
    return sum(_size(message["content"]) + 8 for message in request.messages) + 32


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
