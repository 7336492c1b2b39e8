"""The results of a release gate, for a CI server and for a pull request."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from recaudit.numerals import counted, known
from recaudit.report.text import line

_MOST_ROWS = 200
_HEADING = "## recaudit check: "
_JUNIT = re.compile(r'<\?xml [^>]+>\s*<testsuites [^>]+>\s*<testsuite name="recaudit check"')
_MARKDOWN = re.compile(r".*\n(?:\n|\|.*\n|The first \d+ of .*\n)*+")


@dataclass(frozen=True)
class Gate:
    """One threshold applied to one system. `rule` is in words, such as "at least 0.2".

    One that is not `decided` has neither passed nor been breached; about `more_requests` would decide it.
    """

    system: str
    metric: str
    rule: str
    passed: bool
    value: float | None = None
    low: float | None = None
    high: float | None = None
    detail: str = ""
    decided: bool = True
    more_requests: int | None = None

    @property
    def result(self) -> str:
        return "pass" if self.passed else "FAIL" if self.decided else "UNDECIDED"


def _measured(gate: Gate) -> str:
    if not known(gate.value):
        return ""
    interval = f" ({gate.low:.6g} to {gate.high:.6g})" if known(gate.low) and known(gate.high) else ""
    return f"{gate.value:.6g}{interval}"


def is_gate_file(path: Path) -> bool:
    """Whether `path` holds what `junit_xml` or `markdown_summary` gave."""
    with path.open(encoding="utf-8", errors="replace") as file:
        opening = file.read(1000)
        return bool(
            _JUNIT.match(opening)
            or (opening.startswith(_HEADING) and _MARKDOWN.fullmatch(opening + file.read()))
        )


def gate_line(gate: Gate) -> str:
    """Such as `FAIL ease: gini at most 0.9; measured 0.985 (0.984 to 0.986)`."""
    measured = _measured(gate)
    parts = [f"{gate.system}: {gate.metric} {gate.rule}", measured and f"measured {measured}", gate.detail]
    return line(f"{gate.result} {'; '.join(filter(None, parts))}")


def junit_xml(gates: Sequence[Gate]) -> str:
    """A test case a gate, as Jenkins, GitLab and GitHub's actions read them. Undecided is an error."""
    results = Counter(gate.result for gate in gates)
    counts = {"tests": str(len(gates)), "failures": str(results["FAIL"]), "errors": str(results["UNDECIDED"])}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "recaudit check"} | counts)
    for gate in gates:
        names = {"classname": line(gate.system), "name": line(f"{gate.metric} {gate.rule}")}
        case = ElementTree.SubElement(suite, "testcase", names)
        text = gate_line(gate)
        tag = "failure" if gate.decided else "error"
        outcome = ("system-out", {}) if gate.passed else (tag, {"message": text})
        ElementTree.SubElement(case, *outcome).text = text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def markdown_summary(gates: Sequence[Gate]) -> str:
    """A verdict and a table, failures first."""
    if not gates:
        return f"{_HEADING}nothing was checked\n"
    results, checks = Counter(gate.result for gate in gates), counted(len(gates), "check")
    endings = {"FAIL": "failed", "UNDECIDED": "undecided"}
    open_ones = [
        f"{results[result]:,} of {checks} {word}" for result, word in endings.items() if results[result]
    ]
    lines = [
        f"{_HEADING}{', '.join(open_ones) or f'{checks} passed'}",
        "",
        "| Result | System | Metric | Rule | Measured (95% interval) | Detail |",
        "|---|---|---|---|---|---|",
    ]
    for gate in sorted(gates, key=lambda gate: (gate.passed, not gate.decided))[:_MOST_ROWS]:
        names = map(_code, (gate.system, gate.metric, gate.rule))
        cells = ["pass" if gate.passed else f"**{gate.result}**", *names, _measured(gate), _code(gate.detail)]
        lines.append(f"| {' | '.join(cells)} |")
    if len(gates) > _MOST_ROWS:
        lines += ["", f"The first {_MOST_ROWS} of {checks}; the JUnit file has all."]
    return "\n".join(lines) + "\n"


def _code(text: str) -> str:
    """A code span: the only place where GitHub makes no link, mention or emoji of text."""
    if not (text := line(text, 200)):
        return ""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # A backslash of the text's own would take the escape away from the bar that follows it.
    cell = text.replace("\\|", "\\ |").replace("|", "\\|")
    return f"{fence} {cell} {fence}" if "`" in text else f"`{cell}`"
