"""Accuracy that is too good to be true, and the caveat that goes wherever it is quoted."""

from collections.abc import Iterable, Iterator

from recaudit.metrics.copies import Copies
from recaudit.metrics.plausibility import Planted, planted
from recaudit.numerals import DECIMAL
from recaudit.report.audit import Audit
from recaudit.report.blocks import Finding
from recaudit.report.selection import by_accuracy
from recaudit.report.text import listed, quoted

_KEY = "tradeoff"
_ABOUT_ACCURACY = ("tradeoff", "prompts", "retrieval", "remedies")


def findings(audit: Audit) -> Iterator[Finding]:
    if copies := audit.evaluation.audience.copies:
        text = (
            "Accuracy on this split is too good to be true: test rows are most likely copies of training "
            "rows, so a system scores by repeating the history. Hold out rows that the training data lacks"
        )
        yield Finding(_KEY, text, _copied(copies))
    if found := _planted(audit):
        name, sign = next(iter(found.items()))
        text = (
            f"The accuracy of {listed([quoted(one) for one in found], 4)} is too good to be true: the "
            "lists were most likely made from the test data, or by a model that was trained on it or shown it"
        )
        ndcg = DECIMAL(audit.estimates[name, "ndcg"]["value"])
        yield Finding(_KEY, text, f"{quoted(name)} has NDCG {ndcg}, and {_unlikely(sign)}")


def suspects(audit: Audit) -> set[str]:
    """The systems whose accuracy is in doubt."""
    if audit.evaluation.audience.copies:
        return set(audit.kinds)
    found = set(_planted(audit))
    return found | {remedy.system for remedy in audit.remedies if remedy.base in found}


def qualified(audit: Audit, finding: Finding) -> Finding:
    """`finding` with the caveat, if it weighs the accuracy of a suspect."""
    if finding.section not in _ABOUT_ACCURACY:
        return finding
    said = finding.text + finding.figures
    return finding.noting(_caveat(audit, (name for name in suspects(audit) if quoted(name) in said)))


def remark(audit: Audit, names: Iterable[str]) -> str:
    """A sentence to follow one that speaks well of `names`, or nothing."""
    caveat = _caveat(audit, names)
    return f" But {caveat}." if caveat else ""


def _caveat(audit: Audit, names: Iterable[str]) -> str | None:
    if audit.evaluation.audience.copies:
        return "accuracy on this split is too good to be true"
    doubted = [quoted(name) for name in sorted(suspects(audit).intersection(names))]
    return f"the accuracy of {listed(doubted, 4)} is too good to be true" if doubted else None


def _planted(audit: Audit) -> dict[str, Planted]:
    """Most accurate first. Baselines never read the test part, and a re-ranker only has its base's items."""
    return planted(audit.evaluation, by_accuracy(audit, "llm", "imported"))


def _copied(copies: Copies) -> str:
    what = {
        "same times": "test rows have the user, item and time of a training row",
        "nothing new": "test rows are in their user's history, though the histories promise many new items",
        "same histories": "users have exactly their training rows as test rows",
    }
    return f"{copies.count:,} of {copies.total:,} {what[copies.sign]}"


def _unlikely(sign: Planted) -> str:
    unexpected = "that nothing else in the data points to"
    what = {
        "ideal lists": f"lists examined are ideal, with items {unexpected}",
        "one rank": f"items at rank {sign.rank} {unexpected} are hits",
        "long shots": f"lists hit with their first item {unexpected}",
        "every list": "lists that had little chance of a hit have one",
    }
    return f"{sign.hits:,} of {sign.tries:,} {what[sign.sign]}"
