from functools import cache
from pathlib import Path

import pytest

from recaudit.data import display_titles, read_catalog
from recaudit.grounding import Matcher


class Shelf:
    """A catalogue, with readings put in its own words."""

    def __init__(self, path):
        self.catalog = read_catalog(path)
        self.matcher = Matcher(self.catalog)
        self.shown = dict(zip(self.catalog["item_id"], display_titles(self.catalog), strict=True))

    def read(self, text, **options):
        """A match as its item's title, an ambiguous mention as `~text`, and an absent one as `?text`."""
        signs = {"ambiguous": "~", "not_in_catalogue": "?"}
        mentions = self.matcher.read(text, **options).mentions
        return [self.shown[one.item_id] if one.item_id else signs[one.outcome] + one.text for one in mentions]


@pytest.fixture(scope="session")
def shelf():
    return cache(lambda name: Shelf(Path(__file__).parent / "catalogs" / f"{name}.csv"))


@pytest.fixture(scope="session")
def films(shelf):
    return shelf("films")
