"""An `Audit` to its findings and its page."""

from collections.abc import Iterator
from pathlib import Path

from recaudit.numerals import counted
from recaudit.report import doubts
from recaudit.report.audit import Audit
from recaudit.report.blocks import Finding, Page
from recaudit.report.page import page_files, templates, write_page
from recaudit.report.sections import (
    answers,
    catalogue,
    counterfactual,
    method,
    prompts,
    remedies,
    retrieval,
    scores,
    tradeoff,
    users,
)
from recaudit.report.text import line, listed

_KICKER = "Recommender audit"
_FEW_USERS = 30
_MOST_HEADLINES = 7
_NOTEBOOK_ROWS = 20
_CAVEAT = -1  # a stronger claim on the opening than any finder's
_SECTIONS = (
    tradeoff.section,
    scores.section,
    prompts.section,
    retrieval.section,
    catalogue.exposure,
    catalogue.years,
    catalogue.genres,
    scores.stability,
    users.groups,
    counterfactual.section,
    users.leakage,
    answers.section,
    answers.costs,
    remedies.section,
    method.section,
)
# In the order of telling, each with its claim on the opening's few places (0 is the strongest).
_FINDERS = (
    (tradeoff.findings, 0),
    (prompts.findings, 0),
    (retrieval.findings, 1),
    (catalogue.findings, 2),
    (answers.findings, 1),
    (users.group_findings, 2),
    (counterfactual.findings, 0),
    (users.leakage_findings, 2),
    (remedies.findings, 0),
)


def findings(audit: Audit) -> list[str]:
    """A few plain sentences. A difference is stated only where its corrected test supports it."""
    return [finding.plain for finding in _headlines(audit, _all_findings(audit))]


def write_report(audit: Audit, folder: str | Path) -> Path:
    """Write report.html, which stands alone, with tables/ (CSV and LaTeX) and charts/ (SVG) beside it."""
    found = _all_findings(audit)
    page = Page(
        _KICKER,
        _title(audit),
        _subtitle(audit),
        _headlines(audit, found),
        [section(audit) for section in _SECTIONS],
        [finding for _, finding in found],
        list(_warnings(audit)),
    )
    return write_page(page, Path(folder) / "report.html")


def report_files(folder: Path) -> set[Path]:
    """The files that `write_report` left in `folder`."""
    return page_files(folder / "report.html", _KICKER)


def summary_html(audit: Audit) -> str:
    """The findings and the main metrics, as a fragment for a notebook."""
    template = templates().get_template("summary.html")
    return template.render(
        title=_title(audit),
        subtitle=_subtitle(audit),
        findings=findings(audit),
        table=tradeoff.headline_table(audit),
        limit=_NOTEBOOK_ROWS,
    )


def _all_findings(audit: Audit) -> list[tuple[int, Finding]]:
    """Each with its rank. A section's later findings give way to other sections' first."""
    return [(_CAVEAT, finding) for finding in doubts.findings(audit)] + [
        (claim + 2 * place + 2 * finding.quiet, doubts.qualified(audit, finding))
        for finder, claim in _FINDERS
        for place, finding in enumerate(finder(audit))
    ]


def _headlines(audit: Audit, found: list[tuple[int, Finding]]) -> list[Finding]:
    caveats = []
    if audit.missing:
        caveats.append(
            Finding("", "The run is incomplete, so these figures may change: run it again to finish")
        )
    if audit.evaluation.protocol == "paper":
        caveats.append(Finding("method", "Under the paper protocol, these comparisons are not like for like"))
    if (users := len(audit.evaluation.users)) < _FEW_USERS:
        caveats.append(
            Finding(
                "method", f"With only {counted(users, 'user')}, even a large difference can go undetected"
            )
        )
    kept = sorted(sorted(range(len(found)), key=lambda i: found[i][0])[:_MOST_HEADLINES])
    return caveats + [found[i][1] for i in kept]


def _warnings(audit: Audit) -> Iterator[str]:
    if audit.missing:
        missing = listed([line(text, 150).rstrip(".") for text in audit.missing], 6)
        yield f"This run is incomplete: {missing}."
    if audit.evaluation.protocol == "paper":
        yield method.PAPER_WARNING


def _title(audit: Audit) -> str:
    return f"{counted(len(audit.kinds), 'system')} on {line(audit.data.name, 80)}"


def _subtitle(audit: Audit) -> str:
    evaluation = audit.evaluation
    models = dict.fromkeys(
        (one.model, one.decoding) for one in audit.systems if one.model and one.kind == "llm"
    )
    decodings = {"catalog": " (held to catalogue titles)", "free": " (free decoding)"}
    parts = [
        listed([line(model, 60) + decodings.get(decoding or "", "") for model, decoding in models]),
        counted(len(evaluation.users), "user"),
        counted(evaluation.catalog_size, "item"),
        f"top {evaluation.k}",
        f"{evaluation.protocol} protocol",
    ]
    return " · ".join(filter(None, parts))
