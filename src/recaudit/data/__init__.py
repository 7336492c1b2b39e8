"""Files and named data sets to validated tables; splits; the lists table."""

from recaudit.data.config import DataConfig, FileFormat
from recaudit.data.tables import CATALOG, LISTS, Dataset, Part, Split, codes
from recaudit.data.titles import TitleParts, display_titles, natural_order, split_title, split_year

__all__ = [
    "CATALOG",
    "LISTS",
    "DataConfig",
    "Dataset",
    "FileFormat",
    "Part",
    "Split",
    "TitleParts",
    "codes",
    "display_titles",
    "natural_order",
    "split_title",
    "split_year",
]
