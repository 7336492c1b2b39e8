"""Titles as catalogues file them (`Matrix, The (1999)`) and as people write them (`The Matrix (1999)`)."""

import re
from collections import Counter
from typing import NamedTuple

import polars as pl

YEAR_IN_TITLE = r"\s*\(((?:18|19|20)\d\d)(?:\s*[-–]\s*\d{0,4})?\)+\s*$"
"""A closing `(1999)` or `(2006–2007)`; the group is the first year."""

_ENGLISH = "The|A|An"
_FOREIGN = "Le|La|Les|L'|Un|Une|Il|Lo|I|Gli|Una|El|Los|Las|Der|Die|Das|Ein|Eine|Den|Det|De|Het|En|O|Os|As"
_INVERTED = {
    foreign: re.compile(rf"(.+?), ({articles})(:\s.*)?")
    for foreign, articles in ((False, _ENGLISH), (True, f"{_ENGLISH}|{_FOREIGN}"))
}
_YEAR = re.compile(YEAR_IN_TITLE)
_LAST_BRACKET = re.compile(r"(?<=\S)\s+\(((?:[^()]|\([^()]*\))+)\)$")
_ALSO_KNOWN = re.compile(r"^(?:a\.k\.a\.?|aka)\s+", re.IGNORECASE)
_UNFINISHED = re.compile(r"(?:[:,]|[:,] or)$", re.IGNORECASE)


class TitleParts(NamedTuple):
    """A catalogue title taken apart. The names are in natural order."""

    name: str
    alternatives: tuple[str, ...]
    year: int | None


def split_year(title: str) -> tuple[str, int | None]:
    """`Heat (1995)` to `Heat` and 1995. A number outside brackets is part of the title."""
    found = _YEAR.search(title)
    if found is None or found.start() == 0:
        return title.strip(), None
    return title[: found.start()].strip(), int(found[1])


def natural_order(name: str, *, foreign: bool = True) -> str:
    """`Matrix, The` to `The Matrix`; with `foreign`, also `Avventura, L'` to `L'Avventura`."""
    found = _INVERTED[foreign].fullmatch(name) if ", " in name else None
    if found is None:
        return name
    rest, article, subtitle = found.groups("")
    if rest.startswith(f"{article},"):  # a refrain, as in "Die, Mommie, Die"
        return name
    return f"{article}{rest}{subtitle}" if article.endswith("'") else f"{article} {rest}{subtitle}"


def split_title(title: str) -> TitleParts:
    """`Postman, The (Postino, Il) (1994)` to `The Postman`, `("Il Postino",)` and 1994.

    Every closing bracket counts as an alternative, so in a song it may be a mix, and in a book a series.
    """
    name, year = split_year(title)
    alternatives: list[str] = []
    while name.endswith(")") and (found := _LAST_BRACKET.search(name)):
        if _UNFINISHED.search(name[: found.start()]):
            break
        alternatives.insert(0, natural_order(_ALSO_KNOWN.sub("", found[1].strip())))
        name = name[: found.start()]
    return TitleParts(natural_order(name), tuple(alternatives), year)


def display_titles(catalog: pl.DataFrame) -> pl.Series:
    """Each item as people write it, in the catalogue's order; null where it has no title.

    Alternative titles are dropped from films (a title that closes with its year), unless they alone tell
    two items apart. Other brackets stay: a remix is not the song. Namesakes with no creator, such as one
    job at two employers, get their provider in brackets.
    """
    rows = catalog.select("title", "year", "creator").rows()
    short = [_display(*row, brief=True) for row in rows]
    uses = Counter(short)
    shown = [
        text if uses[text] == 1 else _display(*row, brief=False)
        for text, row in zip(short, rows, strict=True)
    ]
    titles = pl.Series("title", shown, pl.String)
    if len(uses) == len(rows) or "provider" not in catalog.columns:
        return titles
    title, provider = pl.col("title"), pl.col("provider")
    told_apart = pl.col("creator").is_null() & provider.is_not_null() & (provider.n_unique().over(title) > 1)
    named = pl.when(told_apart).then(title + " (" + provider + ")").otherwise(title)
    return catalog.with_columns(titles).select(named).to_series()


def _display(title: str | None, year: int | None, creator: str | None, *, brief: bool) -> str | None:
    if not title:
        return None
    name, stated = split_year(title)
    if stated is None:
        name = natural_order(name, foreign=year is not None and not creator)
    else:
        name, alternatives, _ = split_title(title)
        if not brief:
            name += "".join(f" ({other})" for other in alternatives)
    shown_year = stated or (None if creator else year)
    dated = f"{name} ({shown_year})" if shown_year else name
    return f"{dated} by {creator}" if creator and creator != title else dated
