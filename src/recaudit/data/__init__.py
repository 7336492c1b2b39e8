"""Files and named data sets to validated tables; splits; the lists table."""

from recaudit.data.tables import CATALOG, LISTS, Dataset, Part, Split, codes

__all__ = ["CATALOG", "LISTS", "Dataset", "Part", "Split", "codes"]
