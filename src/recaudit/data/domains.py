"""What a user's items are, so that prompts about books don't ask for movies."""

import re
from pathlib import Path

import polars as pl

from recaudit.data.config import FileFormat
from recaudit.data.reading.columns import CATALOGUE
from recaudit.data.reading.reader import open_table
from recaudit.data.titles import YEAR_IN_TITLE

_CLUES = {
    "movies": "movie|film",
    "songs": "song|track(?!ing)",
    "books": "book(?!ing)|isbn",
    "jobs": "job|vacanc",
    "games": "game",
    "products": "product(?!ion)|sku|asin",
    "artists": "artist",
}


def guess_domain(file: Path, catalog: pl.DataFrame, form: FileFormat) -> str:
    """From the headers of the id and the title, or else the file's name, or else the titles' years."""
    fields = open_table(file, CATALOGUE, form=form).fields
    for text in (f"{fields['item_id']} {fields['title']}", file.name):
        for domain, clue in _CLUES.items():
            if re.search(rf"(?<![a-z])({clue})", text.lower()):
                return domain
    if "author" in fields.get("creator", "").lower():
        return "books"
    return "movies" if 2 * catalog["title"].str.contains(YEAR_IN_TITLE).sum() > len(catalog) else "items"
