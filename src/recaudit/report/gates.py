"""The results of a release gate, for a CI server and for a pull request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from recaudit.report.numbers import counted, known
from recaudit.report.text import line

_MOST_ROWS = 200


@dataclass(frozen=True)
class Gate:
    """One threshold applied to one system. `rule` is in words, such as "at least 0.2"."""

    system: str
    metric: str
    rule: str
    passed: bool
    value: float | None = None
    low: float | None = None
    high: float | None = None
    detail: str = ""


def _measured(gate: Gate) -> str:
    if not known(gate.value):
        return ""
    interval = f" ({gate.low:.6g} to {gate.high:.6g})" if known(gate.low) and known(gate.high) else ""
    return f"{gate.value:.6g}{interval}"


def gate_line(gate: Gate) -> str:
    """Such as `FAIL ease: gini at most 0.9; measured 0.985 (0.984 to 0.986)`."""
    measured = _measured(gate)
    parts = [f"{gate.system}: {gate.metric} {gate.rule}", measured and f"measured {measured}", gate.detail]
    return line(f"{'pass' if gate.passed else 'FAIL'} {'; '.join(filter(None, parts))}")


def junit_xml(gates: Sequence[Gate]) -> str:
    """A test case a gate, in the form that Jenkins, GitLab and GitHub's actions read."""
    counts = {
        "tests": str(len(gates)),
        "failures": str(sum(not gate.passed for gate in gates)),
        "errors": "0",
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "recaudit check"} | counts)
    for gate in gates:
        names = {"classname": line(gate.system), "name": line(f"{gate.metric} {gate.rule}")}
        case = ElementTree.SubElement(suite, "testcase", names)
        text = gate_line(gate)
        outcome = ("system-out", {}) if gate.passed else ("failure", {"message": text})
        ElementTree.SubElement(case, *outcome).text = text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def markdown_summary(gates: Sequence[Gate]) -> str:
    """A verdict and a table, failures first."""
    if not gates:
        return "## recaudit check: nothing was checked\n"
    failed = sum(not gate.passed for gate in gates)
    checks = counted(len(gates), "check")
    lines = [
        f"## recaudit check: {f'{failed:,} of {checks} failed' if failed else f'{checks} passed'}",
        "",
        "| Result | System | Metric | Rule | Measured (95% interval) | Detail |",
        "|---|---|---|---|---|---|",
    ]
    for gate in sorted(gates, key=lambda gate: gate.passed)[:_MOST_ROWS]:
        names = map(_code, (gate.system, gate.metric, gate.rule))
        cells = ["pass" if gate.passed else "**FAIL**", *names, _measured(gate), _code(gate.detail)]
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
