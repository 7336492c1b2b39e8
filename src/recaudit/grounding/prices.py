"""The price that an entry states for its item."""

import re

_NUMBER = r"\d+(?:[.,\u202f]\d+)*"
_CODES = "USD|EUR|GBP|CAD|AUD|CHF|INR|JPY"
AMOUNT = (
    rf"(?:(?:[A-Z]{{1,2}}\$|[$€£¥₹] ?|(?:{_CODES}) ){_NUMBER}|(?<![\d.,]){_NUMBER} ?(?:[€£円元]|zł|{_CODES}))"
)
PRICE_LABEL = (
    r"(?:(?:current|sale|list|approx\w*\.?|typical|unit) )?"
    r"(?:price|cost|msrp|preis|prix|precio|prezzo|价格|価格)"
)
_AMOUNTS = re.compile(AMOUNT)
_OPENS = re.compile(
    rf"(?:^[\s:,]*|[-–—|(\[·•] ?|(?:^|[^\w\s] ?)(?:{PRICE_LABEL})(?: \(\w+\))?: ?|\)[:,] )"
    r"(?:[~≈] ?|(?:around|about|approx\w*\.?) )?$",
    re.I,
)
_CLOSES = re.compile(rf"(?: (?:{_CODES}))?(?:\s*$|[)\]]|[.,;:](?: |$)| ?[—|·•]| [-–(\[]|\s*\n)")
_RANGE = re.compile(r" ?[-–—] ?\d[\d.,]*(?:$|\)| [-–—|(])")
_NEAR = 16
"""Two amounts within this many characters are a range, or an old price beside a new one."""


def price_in(text: str) -> str | None:
    """The one amount in `text` that stands as a field of its own. `text` is what follows an item's name."""
    amounts = list(_AMOUNTS.finditer(text[:600]))
    prices = set()
    for place, found in enumerate(amounts):
        start, end = found.span()
        if _OPENS.search(text[max(0, start - 40) : start]) and _CLOSES.match(text, end):
            following = amounts[place + 1 : place + 2]
            rivals = [other for other in following if other.start() - end < _NEAR and other[0] != found[0]]
            rivals += [other for other in amounts[max(place - 1, 0) : place] if start - other.end() < 4]
            if rivals or _RANGE.match(text, end):
                return None
            prices.add(found[0])
    return prices.pop() if len(prices) == 1 else None


def price_field(value: str) -> str | None:
    """The price in a field that is meant to hold one, where it may be a bare number."""
    return value if re.fullmatch(_NUMBER, value) else price_in(value)
