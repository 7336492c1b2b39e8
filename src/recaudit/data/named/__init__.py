"""Public data sets, by name."""

from pathlib import Path

from recaudit.data.config import Name
from recaudit.data.named import insurance, lastfm, movielens
from recaudit.data.named.fetch import Published
from recaudit.data.tables import Dataset

KNOWN: dict[Name, Published] = {
    "ml-latest-small": movielens.LATEST_SMALL,
    "ml-100k": movielens.ML_100K,
    "ml-1m": movielens.ML_1M,
    "dslabs-movielens": movielens.DSLABS,
    "lastfm-1k": lastfm.LASTFM_1K,
    "hetrec-lastfm-2k": lastfm.HETREC,
    "insurance": insurance.INSURANCE,
}


def load_named(name: Name, path: Path | None = None) -> Dataset:
    """A known data set, from the folder or zip archive `path`, or else from its publisher."""
    return KNOWN[name].load(name, path)


def known_dataset(folder: str | Path) -> Name | None:
    """The known data set whose files are in `folder`, if any."""
    return next((name for name, published in KNOWN.items() if published.is_in(Path(folder))), None)
