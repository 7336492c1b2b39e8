"""Accuracy that is too good to be true, and the caveat that goes wherever it is quoted."""

from collections.abc import Iterable, Iterator

from recaudit.audits.plausibility.copies import Copies, copied_test
from recaudit.audits.plausibility.planted import Expectations, Planted
from recaudit.audits.results import Results
from recaudit.audits.selection import by_accuracy
from recaudit.metrics import Evaluation
from recaudit.numerals import DECIMAL
from recaudit.report.blocks import Finding
from recaudit.report.text import listed, quoted

_KEY = "tradeoff"


def _signs(results: Results) -> tuple[Copies | None, dict[str, Planted]]:
    """In the split and in the lists. Baselines never read the test part; a remedy has its base's items."""
    evaluation, context = results.evaluation, results.evaluation.context
    if not (context.has("history") and context.has("relevant")):
        return None, {}
    names, expectations = by_accuracy(results, "llm", "imported"), Expectations(context)
    signs = {name: expectations.planted(evaluation.runs[name], evaluation.k) for name in names}
    return copied_test(context.split), {name: sign for name, sign in signs.items() if sign}


def findings(results: Results, evaluation: Evaluation) -> Iterator[Finding]:
    copies, found = results.once(_signs)
    if copies:
        text = (
            "Accuracy on this split is too good to be true: test rows are most likely copies of training "
            "rows, so a system scores by repeating the history. Hold out rows that the training data lacks"
        )
        yield Finding(_KEY, text, _copied(copies))
    if found:
        name, sign = next(iter(found.items()))
        text = (
            f"The accuracy of {listed([quoted(one) for one in found], 4)} is too good to be true: the "
            "lists were most likely made from the test data, or by a model that was trained on it or shown it"
        )
        ndcg = DECIMAL(results.estimates[name, "ndcg"]["value"])
        yield Finding(_KEY, text, f"{quoted(name)} has NDCG {ndcg}, and {_unlikely(sign)}")


def suspects(results: Results) -> set[str]:
    """The systems whose accuracy is in doubt."""
    copies, found = results.once(_signs)
    return (
        set(results.kinds)
        if copies
        else {*found, *(one.name for one in results.systems if one.base in found)}
    )


def caveat(results: Results, names: Iterable[str]) -> str | None:
    """What has to be said wherever the accuracy of `names` is weighed, if anything."""
    if results.once(_signs)[0]:
        return "accuracy on this split is too good to be true"
    doubted = [quoted(name) for name in sorted(suspects(results).intersection(names))]
    return f"the accuracy of {listed(doubted, 4)} is too good to be true" if doubted else None


def remark(results: Results, names: Iterable[str]) -> str:
    """`caveat`, as a sentence to follow one that speaks well of `names`."""
    said = caveat(results, names)
    return f" But {said}." if said else ""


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
