"""Sample prompts and answers. They are single users' data, so a run keeps them out of its report."""

from collections.abc import Sequence
from pathlib import Path

from recaudit.report.blocks import Exchange, Page, Sample, Section
from recaudit.report.page import write_page

_MOST_SAMPLES = 24


def exchanges(samples: Sequence[Sample]) -> list[Exchange]:
    """An even choice of `samples`, with the first unfolded."""
    room = min(len(samples), _MOST_SAMPLES)
    return [Exchange(samples[i * len(samples) // room], folded=i > 0) for i in range(room)]


def write_samples(samples: Sequence[Sample], folder: str | Path) -> Path:
    """Write samples.html."""
    page = Page(
        "Samples",
        "Prompts and answers",
        "One of each system, with what each line matched",
        [],
        [Section("samples", "Samples", exchanges(samples))],
        warnings=["This page holds users' ids, histories and answers. Share the report instead."],
    )
    return write_page(page, Path(folder) / "samples.html")
