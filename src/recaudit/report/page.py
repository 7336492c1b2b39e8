"""A `Page` to one offline HTML file, with its tables and charts beside it."""

import base64
import hashlib
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from recaudit import outputs
from recaudit.data import write_csv
from recaudit.errors import InputError
from recaudit.report.blocks import Block, Chart, Facts, Page, Table
from recaudit.report.charts import to_svg
from recaudit.report.latex import tabular
from recaudit.report.text import line, passage, sentence

REPORT, COMPARISON = ("report.html", "Recommender audit"), ("compare.html", "Comparison of two runs")
"""The file and the kicker of the pages that a run's folder can hold."""

MOST_BYTES = 4_800_000
_ROW_LIMITS = (250, 100, 40, 10)
# Text is escaped, so only the template can write these tags.
_EXPORT = re.compile(r"<code>((?:tables|charts)/[a-z0-9-]+\.(?:csv|svg))</code>")


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("recaudit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"line": line, "passage": passage, "sentence": sentence}
    return environment


def page_files(path: Path, kicker: str) -> set[Path]:
    """The page at `path` and its exports, if it is one of the kind `kicker`."""
    if not path.is_file() or not outputs.marked_by("<!doctype html>", f"<title>{kicker}: ")(path):
        return set()
    named = {path.parent / name for name in _EXPORT.findall(path.read_text("utf-8", "replace"))}
    return {path} | named | {file.with_suffix(".tex") for file in named if file.suffix == ".csv"}


def write_page(page: Page, path: Path) -> Path:
    """Write the page and its exports in place of an earlier page of its kind, and of nothing else."""
    page, folder = _without_gaps(page), path.parent
    blocks = [block for section in page.sections for block in section.blocks]
    exported = Counter((block.kind, block.name) for block in blocks if isinstance(block, Table | Chart))
    for (kind, name), uses in exported.items():
        if uses > 1 or not re.fullmatch("[a-z0-9-]+", name):
            raise InputError(
                f"the {kind} {name!r} names a file: give it its own name, of a-z, digits and dashes"
            )
    tables = {folder / f"tables/{block.name}.csv": block for block in blocks if isinstance(block, Table)}
    charts = {block.name: to_svg(block.spec) for block in blocks if isinstance(block, Chart)}
    # The page is first, so that whenever this dies it names every export that is there.
    texts = {path: _html(page, charts)}
    texts |= {folder / f"charts/{name}.svg": svg for name, svg in charts.items()}
    texts |= {file.with_suffix(".tex"): tabular(table) for file, table in tables.items() if table.columns}
    earlier = page_files(path, page.kicker)
    outputs.guard([*texts, *tables], earlier.__contains__)
    for file in earlier - {path}:
        file.unlink(missing_ok=True)
    for file, text in texts.items():
        outputs.write_text(file, text)
    for file, table in tables.items():
        write_csv(table.frame, file)
    return path


def _without_gaps(page: Page) -> Page:
    """Empty tables and lists of facts go, and so do sections that are left with nothing."""

    def filled(block: Block) -> bool:
        return (
            not block.frame.is_empty()
            if isinstance(block, Table)
            else not isinstance(block, Facts) or bool(block.pairs)
        )

    sections = [replace(section, blocks=list(filter(filled, section.blocks))) for section in page.sections]
    return replace(page, sections=[section for section in sections if section.blocks])


def _html(page: Page, charts: dict[str, str]) -> str:
    """Charts are bounded where they are made; tables and samples shrink until the page fits."""
    assets = files("recaudit.report") / "templates"
    style, script = ((assets / name).read_text("utf-8") for name in ("style.css", "page.js"))
    context = {
        "page": page,
        # Vega escapes the text that it draws. Each chart's ids are its own once they share a page.
        "charts": {name: Markup(_with_own_ids(svg, name)) for name, svg in charts.items()},
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    for limit in _ROW_LIMITS:
        html = templates().get_template("page.html").render(context, limit=limit)
        if len(html.encode()) <= MOST_BYTES:
            break
    return html


def _with_own_ids(svg: str, name: str) -> str:
    return re.sub(r'(<[^<>]*?(?: id="|"url\(#))', rf"\g<1>{name}-", svg)
