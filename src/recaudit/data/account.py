"""What a file held, and what of it was used."""

from dataclasses import dataclass, field
from pathlib import PurePath

from recaudit.data.reading.reader import RawTable
from recaudit.numerals import counted

_MOST_NAMED = 12


@dataclass
class Account:
    """`left_out` and `passed_over` count rows by their reason. `columns` and `unused` are by header."""

    file: str
    rows: int
    columns: dict[str, str] = field(default_factory=dict)
    """What each column was used as."""
    unused: dict[str, str] = field(default_factory=dict)
    """Why each other column was not."""
    left_out: dict[str, int] = field(default_factory=dict)
    """Rows that could not be used."""
    passed_over: dict[str, int] = field(default_factory=dict)
    """Rows that were not meant to be, such as those outside the chosen dates."""
    systems: list[str] = field(default_factory=list)
    """The systems whose answers it holds. Other files serve all."""
    is_catalogue: bool = False

    @classmethod
    def of(cls, table: RawTable, rows: int) -> "Account":
        """With the recognised columns as used, and the others as not."""
        columns = {header: name for name, header in table.fields.items()}
        # Accounts end up in reports, which get shared, so they leave the folders out.
        return cls(
            PurePath(table.label).name,
            rows + sum(table.skipped.values()),
            columns,
            {header: "not recognised" for header in table.schema if header not in columns},
            passed_over=dict(table.skipped),
        )

    def use(self, header: str, purpose: str) -> None:
        self.unused.pop(header, None)
        self.columns[header] = purpose

    def set_aside(self, header: str, why: str) -> None:
        self.columns.pop(header, None)
        self.unused[header] = why

    def lose(self, count: int, why: str, *, by_choice: bool = False) -> None:
        if count:
            counts = self.passed_over if by_choice else self.left_out
            counts[why] = counts.get(why, 0) + count

    @property
    def used(self) -> int:
        return self.rows - sum(self.left_out.values()) - sum(self.passed_over.values())

    @property
    def share_used(self) -> float:
        """Of the rows that were meant to be."""
        return self.used / max(self.used + sum(self.left_out.values()), 1)

    @property
    def losses(self) -> str:
        return "; ".join(f"{count:,} {why}" for why, count in (self.passed_over | self.left_out).items())

    def __str__(self) -> str:
        rows = counted(self.rows, "row")
        text = f"{self.used:,} of {rows} used ({self.losses})" if self.losses else f"{rows}, all used"
        text = f"{self.file}: {text}. Columns used: {_named(list(self.columns))}"
        reasons = dict.fromkeys(self.unused.values())
        unused = (f"{_named([h for h, its in self.unused.items() if its == why])} ({why})" for why in reasons)
        return f"{text}. Not used: {'; '.join(unused)}" if reasons else text


def _named(headers: list[str]) -> str:
    more = f" and {len(headers) - _MOST_NAMED:,} more" if len(headers) > _MOST_NAMED else ""
    return ", ".join(header[:40] for header in headers[:_MOST_NAMED]) + more
