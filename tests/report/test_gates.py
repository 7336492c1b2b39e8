from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from recaudit.report import Gate, gate_line, junit_xml, markdown_summary

GATES = [
    Gate("ease", "ndcg", "at least 0.2", True, 0.25, 0.23, 0.27),
    Gate("ease", "gini", "at most 0.9", False, 0.90004),
    Gate("run", "complete", "every call answered", False, detail="12 calls failed"),
]


def test_junit_has_a_case_a_gate_and_counts_the_failures():
    suite = ElementTree.fromstring(junit_xml(GATES)).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert [case.find("failure") is not None for case in suite] == [False, True, True]
    assert "12 calls failed" in suite[2].find("failure").get("message")


def test_a_near_miss_is_not_rounded_to_the_threshold():
    assert gate_line(GATES[1]) == "FAIL ease: gini at most 0.9; measured 0.90004"


def test_markdown_opens_with_the_verdict_and_the_failures():
    heading, _, _, _, first, *_ = markdown_summary(GATES).splitlines()
    assert "2 of 3 checks failed" in heading
    assert "FAIL" in first
    assert "1 check passed" in markdown_summary(GATES[:1])
    assert "passed" not in markdown_summary([])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("`|\\*_[]()<>&!#@ a\n\x00\x1b\ud800", max_size=12))
def test_any_name_stays_text(name):
    gates = [Gate(name, name, name, False, 1.0, detail=name)]
    assert len(ElementTree.fromstring(junit_xml(gates)).findall(".//failure")) == 1
    tokens = MarkdownIt().enable("table").parse(markdown_summary(gates))
    cells = [token for token in tokens if token.type == "inline"][-6:]
    assert cells[4].content == "1"
    for cell in (*cells[1:4], cells[5]):
        assert [child.type for child in cell.children] in (["code_inline"], [])
