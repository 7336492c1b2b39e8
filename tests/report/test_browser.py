"""The pages in headless Chromium."""

import shutil

import polars as pl
import pytest
from fair.test_page import protection
from report.audits import HOSTILE, SPLIT, evaluate, lists

from recaudit import metrics, report

playwright = pytest.importorskip("playwright.sync_api")

OVERLAPS = """labels => labels
    .map(text => text.getBoundingClientRect())
    .filter((a, i, all) => all.some((b, j) => i < j && a.left < b.right && b.left < a.right
        && a.top + 1 < b.bottom && b.top + 1 < a.bottom)).length"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file offline, and fails on an error in the page or a request for anything else."""
    context, problems = browser.new_context(offline=True, viewport={"width": 1280, "height": 900}), []

    context.set_default_timeout(120_000)

    def opened(path):
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        return page

    yield opened
    context.close()
    assert not problems


def assert_sound(page):
    assert page.locator("img, script").count() == 1
    assert page.evaluate("typeof hacked") == "undefined"
    assert "=1+1<img src=x" in page.locator("main").text_content()
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
    assert len(ids) == len(set(ids))


def test_outside_text_stays_text_and_the_page_fits_any_width(visit, hostile_page):
    page = visit(hostile_page)
    assert_sound(page)
    assert "{{7*7}}</svg></pre><script>" in page.locator("pre").last.text_content()


def test_so_do_the_other_pages(visit, tmp_path):
    changes = metrics.compare(lists(HOSTILE, 1), lists(HOSTILE, 2, skill=4), SPLIT)
    assert_sound(visit(report.write_changes(changes, tmp_path, old=HOSTILE, notes=[HOSTILE])))
    assert_sound(visit(report.write_protection(protection(mark=HOSTILE), tmp_path)))


def test_seventy_systems_stay_readable_and_can_be_sorted_and_filtered(visit, tmp_path):
    parts = [lists(f"model/scenario-{i}/role", i, skill=i % 7 / 2, popular=i / 30) for i in range(70)]
    evaluation = evaluate(*parts, users=SPLIT.user_ids[:40])
    page = visit(report.write_report(report.Audit(evaluation), tmp_path))
    labels = page.locator("#chart-accuracy-exposure .mark-text.role-mark text")
    assert labels.count() >= 8
    assert labels.evaluate_all(OVERLAPS) == 0

    table = page.locator("#table-overview")
    table.get_by_role("button", name="Gini").click()
    highest = evaluation.metrics.filter(metric="gini").top_k(1, by=pl.col("value"))["system"].item()
    assert table.locator("tbody td").first.text_content() == highest
    page.get_by_role("searchbox").fill("scenario-42")
    assert table.locator("tbody tr:visible").count() == 1

    point = page.locator("#chart-accuracy-exposure .mark-symbol.role-mark [aria-label]").last
    point.hover()
    assert page.locator("#tip").text_content() == point.get_attribute("aria-label")
