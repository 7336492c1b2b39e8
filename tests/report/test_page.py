"""The files that a report is made of."""

import csv
import re
from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest
from report.audits import HOSTILE, SPLIT, evaluate, everything, factors, lists, stated

from recaudit import data, metrics, report
from recaudit.errors import InputError

ALWAYS = [
    "findings",
    "tradeoff",
    "metrics",
    "exposure",
    "years",
    "genres",
    "answers",
    "remedies",
    "used",
    "method",
]


def sections(page):
    return re.findall('<section id="(.*?)">', page.read_text("utf-8"))


def test_a_section_appears_only_when_its_part_is_given(hostile_page, tmp_path):
    optional = {"prompts", "retrieval", "stability", "groups", "counterfactual", "leakage", "cost", "samples"}
    assert set(sections(hostile_page)) == set(ALWAYS) | optional
    assert sections(hostile_page)[-3:] == ["remedies", "used", "method"]
    assert sections(report.write_report(report.Audit(evaluate(lists("a", 1))), tmp_path)) == ALWAYS


def test_exported_tables_hold_the_metrics_at_full_precision(hostile_page):
    table = pl.read_csv(hostile_page.parent / "tables" / "accuracy.csv")
    ndcg = everything(HOSTILE).evaluation.metrics.filter(metric="ndcg")
    assert table.select("ndcg", "ndcg_low", "ndcg_high").rows() == ndcg.select("value", "low", "high").rows()


def test_the_sequential_table_is_laid_out_as_the_papers(hostile_page):
    table = pl.read_csv(hostile_page.parent / "tables" / "sequential.csv")
    assert (
        table.select("profile", "shots").rows() == [("top", 0), ("top", 1), ("recent", 0), ("recent", 1)] * 2
    )
    wanted = {"hit_rate", "hits_over_k", "average_rank", "ndcg", "gini", "hhi", "entropy", "coverage"}
    assert wanted <= set(table.columns)


def test_an_unknown_cost_is_not_zero(hostile_page):
    table = pl.read_csv(hostile_page.parent / "tables" / "cost.csv")
    assert table["dollars_per_thousand_users"].to_list() == [pytest.approx(0.117), None]
    assert "unknown" in (hostile_page.parent / "tables" / "cost.tex").read_text("utf-8")


def test_no_text_becomes_a_formula(hostile_page):
    cells = []
    for path in hostile_page.parent.glob("tables/*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            cells += [cell for row in csv.reader(file) for cell in row]
    assert any("=1+1" in cell for cell in cells)
    assert not [cell for cell in cells if re.match(r"\s*([=+@]|-\D)", cell)]


def test_no_text_becomes_a_latex_command(hostile_page):
    ours = r"\\(text[a-z]+|scriptsize|(top|mid|bottom)rule|(begin|end)\{tabular\}|[&%$#_{}])|\$(-|\\lambda)\$"
    for path in hostile_page.parent.glob("tables/*.tex"):
        _, opening, *rows = path.read_text("utf-8").splitlines()
        for row in rows:
            rest = re.sub(ours, "", row.removesuffix(r" \\"))
            assert not set(rest) & set("\\%$#_^~"), row
            assert rest.count("{") == rest.count("}")
            if rest:
                assert rest.count("&") == len(opening.removeprefix(r"\begin{tabular}")) - 3
    assert r"\textbackslash{}input\{x\}" in (hostile_page.parent / "tables" / "accuracy.tex").read_text(
        "utf-8"
    )


def test_charts_are_well_formed_and_hold_only_drawing(hostile_page):
    drawing = {"svg", "g", "path", "rect", "line", "text", "defs", "linearGradient", "stop"}
    charts = list(hostile_page.parent.glob("charts/*.svg"))
    assert len(charts) >= 12
    for path in charts:
        elements = list(ElementTree.parse(path).iter())
        assert {element.tag.partition("}")[2] for element in elements} <= drawing
        assert not [
            name for element in elements for name in element.attrib if name.startswith(("on", "href"))
        ]
        assert "NaN" not in path.read_text("utf-8")


def test_the_notebook_summary_is_a_short_escaped_fragment():
    html = everything(HOSTILE)._repr_html_()
    assert "<img" not in html
    assert "&lt;img" in html
    assert len(html) < 30_000


def test_writing_again_removes_its_own_stale_exports_and_nothing_else(tmp_path):
    evaluation = evaluate(lists("a", 1), metrics=["ndcg"])
    report.write_report(report.Audit(evaluation, costs=[report.Cost("a", 1, 1)]), tmp_path)
    (tmp_path / "tables" / "mine.csv").write_text("kept")
    assert len(list(tmp_path.glob("tables/cost.*"))) == 2
    report.write_report(report.Audit(evaluation), tmp_path)
    assert not list(tmp_path.glob("tables/cost.*"))
    assert (tmp_path / "tables" / "mine.csv").read_text() == "kept"


def test_a_folder_that_cannot_be_written_is_bad_input(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        report.write_report(report.Audit(evaluate(lists("a", 1), metrics=["ndcg"])), tmp_path / "file")


def _bare():
    catalog = SPLIT.catalog.select("item_id").match_to_schema(data.CATALOG, missing_columns="insert")
    catalog = catalog.with_columns(pl.col("genres").fill_null([]))
    return evaluate(
        lists("a", 1), lists("b", 2), split=data.Split(catalog, SPLIT.train, SPLIT.valid, SPLIT.test)
    )


DEGENERATE = {
    "one user": lambda: evaluate(lists("a", 1), lists("b", 2), users=["u1"], k=1),
    "nothing matched": lambda: evaluate(
        *(lists(name, 1).with_columns(item_id=pl.lit(None, pl.String)) for name in "ab")
    ),
    "one empty system": lambda: evaluate(
        lists("a", 1), lists("b", 2).with_columns(item_id=pl.lit(None, pl.String))
    ),
    "identical systems": lambda: evaluate(
        lists("a", 1), lists("b", 1), lists("constructor", 1), lists("__proto__", 1)
    ),
    "one item for all": lambda: evaluate(
        *(lists(name, 1).with_columns(item_id=pl.lit("300")) for name in "ab")
    ),
    "bare catalogue": _bare,
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_audits_still_make_a_clean_page(case, tmp_path):
    evaluation = DEGENERATE[case]()
    audit = report.Audit(
        evaluation,
        [report.System("b", "llm")],
        factors=factors(evaluation, {"a": {"role": "none"}, "b": {"role": "fair"}}),
        groups=metrics.group_fairness(evaluation),
        counterfactual=metrics.counterfactual(stated("b", 1, 0), SPLIT, users=["u1"]),
        remedies=[report.Remedy("a", "b", max_ndcg_loss=0.03)],
        retrieval=[report.Retrieval("b", "a", "a")],
    )
    html = report.write_report(audit, tmp_path).read_text("utf-8")
    assert report.findings(audit)
    assert not re.search(r"\b(nan|NaN|None|inf|Infinity|undefined)\b", html.partition("<script>")[0])


def test_the_page_stays_under_five_megabytes(tmp_path):
    """Ampersands take five bytes each once escaped."""
    noise = "&" * 400
    audit = everything(noise)
    sample = report.Sample(
        "m", "u", noise * 5000, [report.Line(noise, "matched", noise)] * 500, [("user", noise * 5000)] * 9
    )

    def many(frame):
        return pl.concat([frame] * 60)

    parts = audit.measurements | {"samples": [sample] * 500}
    parts |= {name: parts[name] * 500 for name in ("costs", "tuning")} | {
        "mentions": many(many(parts["mentions"]))
    }
    noted = replace(audit.data, notes=[f"{i}{noise}" for i in range(2000)])
    audit = report.Audit(audit.evaluation, audit.systems, noted, method=audit.method, **parts)
    assert report.write_report(audit, tmp_path).stat().st_size < 5_000_000
    assert pl.read_csv(tmp_path / "tables" / "cost.csv").height == 1000
