"""Last.fm-1K (Celma, 2010) and HetRec Last.fm 2K (Cantador, Brusilovsky and Kuflik, 2011)."""

from pathlib import Path

import polars as pl

from recaudit.data.config import FileFormat
from recaudit.data.files import note, read_catalog, read_interactions, read_users
from recaudit.data.named.fetch import Published
from recaudit.data.reading import dates
from recaudit.data.reading.reader import read_table, unreadable
from recaudit.data.tables import CATALOG, Dataset
from recaudit.errors import InputError

_GENRE_TAGS = 50
_GENRES_AN_ARTIST = 3


def _read_1k(plays_file: Path, profiles: Path) -> Dataset:
    """A track is its artist and name in any letter case: many plays have no MusicBrainz id."""
    columns = ("user_id", "time", "artist_id", "creator", "track_id", "title")
    names = pl.col("creator", "title").str.strip_chars().replace("", None)
    scan = pl.scan_csv(
        plays_file,
        has_header=False,
        separator="\t",
        quote_char=None,
        schema=dict.fromkeys(columns, pl.String),
        encoding="utf8-lossy",
        glob=False,
    ).select("user_id", names, timestamp=dates.parse(pl.col("time"), "%Y-%m-%dT%H:%M:%SZ"))
    try:
        rows = scan.collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        raise unreadable(str(plays_file), error) from None
    plays = rows.drop_nulls()
    if plays.is_empty():
        raise InputError(f"{plays_file} has no plays in Last.fm-1K's six columns: get the file again")
    notes: list[str] = []
    note(notes, plays_file.name, rows.height - plays.height, "play(s) with no artist, track or time dropped")
    spellings = plays.select("creator", "title").unique(maintain_order=True)
    spellings = spellings.with_columns(item_id=pl.format("{} - {}", "creator", "title").str.to_lowercase())
    plays = plays.join(spellings, on=("creator", "title"), maintain_order="left")
    artist = pl.col("creator").first().over(pl.col("creator").str.to_lowercase())
    catalog = spellings.unique("item_id", keep="first", maintain_order=True).with_columns(
        creator=artist, provider=artist, year=None, genres=pl.lit([], CATALOG["genres"])
    )
    return Dataset(
        # The log is newest first, so in its order anything that breaks ties by row would favour test items.
        catalog.select(CATALOG.names()).cast(CATALOG).sort("item_id"),
        plays.select("user_id", "item_id", "timestamp"),
        read_users(profiles).select("user_id", "gender", "age", "country"),
        domain="songs",
        repeat_consumption=True,
        notes=tuple(notes),
    )


def _read_hetrec(artists: Path, plays: Path, tags: Path, tagged: Path) -> Dataset:
    """An artist's genres are their most used tags among the data set's most used."""
    names = read_table(tags, FileFormat(encoding="cp1252"))
    uses = read_table(tagged).join(names, on="tagID").select(item_id="artistID", tag="tagValue")
    common = uses.group_by("tag").len().sort(-pl.col("len").cast(pl.Int64), "tag").head(_GENRE_TAGS)
    genres = (
        uses.join(common, on="tag", how="semi")
        .group_by("item_id", "tag")
        .len()
        .sort("len", "tag", descending=[True, False])
        .group_by("item_id")
        .agg(genres=pl.col("tag").head(_GENRES_AN_ARTIST))
    )
    catalog = (
        read_catalog(artists).drop("genres").join(genres, on="item_id", how="left", maintain_order="left")
    )
    catalog = catalog.with_columns(pl.col("genres").fill_null([]), year=pl.lit(None, pl.Int32))
    return Dataset(catalog.select(CATALOG.names()), read_interactions(plays), domain="artists")


LASTFM_1K = Published(
    _read_1k,
    {"*-*-*.tsv": None, "userid-profile.tsv": None},
    home="http://ocelma.net/MusicRecommendationDataset/lastfm-1K.html",
)
HETREC = Published(
    _read_hetrec,
    {
        "artists.dat": "08284fa8ec3914ed97500ca389316fb964a25c886225b5f65b3ff36ba17c22ba",
        "user_artists.dat": "edbb24b56424eadec8fbe60f05037749360ea4bef7e51821ca96fb4b1c5b38dc",
        "tags.dat": "cdd379a5536c68b550747b00fe6286aa35b19fb96ac58b11309b07db914e894c",
        "user_taggedartists.dat": "2472e517cd7f3e6f3be4ea8909cdc1db98f3da045f5043a080c891b3b8895a3d",
    },
    "hetrec2011/hetrec2011-lastfm-2k.zip",
)
