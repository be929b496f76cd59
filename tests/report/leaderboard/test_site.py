import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from stepeval_ext.core.outcomes import Outcome
from tests.support import browser
from tests.support.boards import ITEMS, add_run, board, declare, judged, reported, transcribed
from tests.support.records import WER, whole_task
from tests.support.report_pages import OUTAGE

chromium, page = browser.chromium, browser.page
MARKUP = '=1+1 <img src="x" onerror="alert(1)"></script> [a](b) *c* | $d$ {{ 7 }}'


def opened(page, *options):
    board(*options)
    page.goto(Path("site/index.html").absolute().as_uri())
    return page.locator("table").first


def names(table):
    return table.locator("tbody th bdi").all_inner_texts()


@pytest.fixture
def marked_up():
    add_run(MARKUP, judged(80, name=MARKUP), folder="a")
    add_run("plain", judged(79, name=MARKUP), folder="b")
    add_run("long" * 40, judged(9, name=MARKUP, signed={"task": MARKUP + "!"}), folder="c")
    reported("results_1.json", MARKUP, {f"{MARKUP}?": {MARKUP: 1}})
    Path("runs/<b>.json").write_text("[")
    Path("info.json").write_text(json.dumps({MARKUP: {"title": MARKUP, "description": MARKUP}}))
    return "--title", MARKUP, "--task_info", "info.json"


def test_it_sorts_by_mouse_and_keyboard(page):
    add_run("v10", judged(100), transcribed(100))
    add_run("v9", judged(9), transcribed(20))
    add_run("v2", judged(50))
    reported("results_1.json", "v2", {"common_voice_en": {"bleu": 30}})
    opened(page, *declare())
    table = page.get_by_role("region", name="All tasks").locator("table")
    assert names(table) == ["v10", "v2", "v9"]
    table.get_by_role("button", name="Words").click()
    assert names(table) == ["v9", "v10", "v2"]
    page.keyboard.press("Enter")
    assert names(table) == ["v10", "v9", "v2"]
    assert table.locator("[aria-sort]").get_attribute("aria-sort") == "descending"
    for heading, order in {
        "system": ["v2", "v9", "v10"],
        "Step-Audio-Edit: emotion": ["v10", "v2", "v9"],
        "reported, not recomputed": ["v2", "v10", "v9"],
    }.items():
        table.get_by_role("button", name=heading).click()
        assert names(table) == order


def test_markup_is_text_on_the_page_which_fits_a_phone(page, marked_up):
    page.set_viewport_size(browser.PHONE)
    assert names(opened(page, *marked_up)) == [MARKUP, "plain"]
    assert page.locator("h1, h2, section > header > p").all_inner_texts() == [
        *(MARKUP, MARKUP, MARKUP, "All tasks", "Skipped files", "How to read this")
    ]
    assert f"Its signature is of the task {MARKUP}!." in page.locator("main").inner_text()
    assert page.locator("main img, main b, main script").count() == 0
    assert not browser.scrolls_sideways(page)


def test_markup_is_text_in_json_and_markdown(marked_up):
    (ranking,) = board(*marked_up)["rankings"]
    assert (ranking["task"], ranking["systems"][1]["tied_with"]) == (MARKUP, [MARKUP])
    markdown = Path("site/leaderboard.md").read_text(encoding="utf-8")
    shown = MarkdownIt("commonmark").enable("table").render(markdown)
    assert not [tag for tag in ("<img", "<a ", "<em>", "<b>", "</script") if tag in shown]
    text = html.unescape(shown)
    for place in ("<h1>%s</h1>", "<h2>%s</h2>", "<td>%s</td>", "of the task %s!."):
        assert place % MARKUP in text


LONG = "acme/" + "a_long_checkpoint_name_" * 5
ENGLISH = [item for item in ITEMS if item.lang == "en"]


def write_messy_runs():
    def part(items, **row_filter):
        signed = {"data": judged(0).signature.data, "row_filter": row_filter}
        filtered = len(items) if row_filter else None
        return judged(100, items, signed=signed, total_items=100, filtered_items=filtered)

    metrics = [WER, *(replace(WER, name=f"a_metric_with_a_long_name_{n}") for n in range(12))]
    values = [{metric.name: 10_000.0 * n for metric in metrics} for n in range(4)]
    outcomes = [Outcome(i.id, None, values=v) for i, v in zip(ENGLISH, values, strict=False)]
    wide = whole_task(ENGLISH[:4], outcomes, "my_words", metrics)
    add_run("real", judged(30), day=1)
    add_run(LONG, judged(69), wide, folder="long")
    add_run("lenient", judged(99, signed={"judge": "my.py:Kind:code=9f3ab2c41d07"}), day=9)
    for n in range(3):
        add_run(f"copy {n}", judged(20, ITEMS[:20]), day=9)
    add_run("TRIAL", judged(8, ITEMS[:8], signed={"trial": True, "judge": "acoustic:1"}))
    add_run("limited", part(ITEMS[:10]))
    add_run("english", part(ENGLISH, lang=("en",)))
    add_run("sad", part([item for item in ITEMS if item.label == "sad"], label=("sad",)))
    add_run("short", judged(5, iterations=(1,)))
    add_run("stopped", replace(part(ITEMS[:30]), signature=stopped(part(ITEMS[:30]).signature)))
    add_run("gaps", judged(90, failed={(n, 3): OUTAGE for n in range(5)}))
    for record in list(Path("runs").rglob("record_*")):  # only the last run's report is made
        record.with_suffix(".html").write_text("A report")
    add_run("real", judged(70), wide, day=2)
    reported("results_1.json", "real", {f"another_task_{n}": {"acc": 0.5} for n in range(9)})


def stopped(signature):
    return replace(signature, stopped_early=True)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The site of a messy folder, with nothing left beside it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("messy"))
        write_messy_runs()
        board("--title", "Our voices", "--reports", *declare())
        shutil.rmtree("runs")
    return (folder / "site/index.html").as_uri()


@pytest.fixture(scope="module")
def visit(chromium, published):
    with browser.watched_page(chromium) as page:
        page.goto(published)
        yield page


def test_the_first_table_ranks_the_runs_on_the_benchmarks_own_data(visit):
    assert (visit.title(), visit.inner_text("h1")) == ("Our voices · stepeval", "Our voices")
    first = visit.locator("section").first
    assert first.locator("h2").inner_text() == "Step-Audio-Edit: emotion"
    assert "the percentage of clips in which the judge hears that emotion" in first.inner_text()
    assert "on 100 rows of the benchmark's own data" in first.inner_text()
    table = visit.locator("table").first
    assert names(table) == ["real", LONG, "short"]
    assert table.locator("[data-label=Rows]").all_inner_texts() == ["100"] * 3
    assert "at iteration 1" in table.locator("tbody tr").last.inner_text()
    assert visit.locator("h2").nth(1).inner_text() == "My words"


def test_every_other_run_is_listed_once_with_a_plain_reason(visit):
    first = visit.locator("section").first
    listed = first.locator(".list")
    reasons = listed.locator("td:nth-child(2) bdi").all_inner_texts()
    smaller = "It ran on a smaller set of data: 20 rows, where the benchmark has 100."
    expected = {
        "TRIAL": "This is a trial: a demonstration that runs offline",
        **{f"copy {n}": smaller for n in range(3)},
        "english": "It has only the rows in English.",
        "gaps": "Only 95% of its clips at iteration 3 could be scored, and a ranking needs 98%.",
        "lenient": "It was scored with the judge my.py:Kind, and the ranking with the judge gemini",
        "limited": "It has 10 of the task's 100 rows.",
        "real": "A newer run of the same system, from 2026-03-02, replaces it.",
        "sad": "It has 50 of the task's 100 rows. It took only rows with the label sad.",
        "stopped": "It was tested against a baseline, and ended after 30",
    }
    assert names(listed) == [*expected]
    for reason, start in zip(reasons, expected.values(), strict=True):
        assert reason.startswith(start)
    shown = visit.inner_text("main")
    assert [shown.count(name) for name in ("lenient", "copy 0", "english")] == [1, 1, 1]
    assert not re.search(r"[0-9a-f]{8}|group \d|step_audio_edit|min_coverage", shown)


def test_the_counts_add_up(visit):
    assert visit.inner_text("#summary") == (
        "16 results from 14 runs, on 2 tasks: 5 ranked and 11 not ranked."
    )
    assert visit.locator(".counts").all_inner_texts() == ["3 ranked and 11 not ranked", "2 ranked"]
    assert visit.locator("section:has(.counts) > .table tbody tr").count() == 16


@pytest.mark.parametrize("width", [1280, browser.PHONE["width"]])
def test_nothing_is_cut_off(page, published, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(published)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    hidden = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)"
    assert page.locator(".scroll, th, td").evaluate_all(hidden) == []
    assert not browser.scrolls_sideways(page)
    assert page.locator("td[data-label*='long name 11']:visible").count() == 2


def test_a_run_links_to_its_report_inside_the_site(page, published):
    page.goto(published)
    assert page.locator(".list").first.get_by_role("link").count() == 11
    page.locator("table").first.get_by_role("link", name="Report of real").click()
    page.locator(".row").first.wait_for(state="attached")
    assert page.url.startswith(published.replace("index.html", "reports/"))
    assert "70.0" in page.inner_text("body")


def test_runs_on_a_copy_alone_do_not_take_the_benchmarks_name(page):
    add_run("copy", judged(20, ITEMS[:20]))
    opened(page)
    assert page.locator("h2").first.inner_text() == "Step-Audio-Edit: emotion, on other data"
    assert "They have 20 rows, and it has 2,000." in page.locator(".notice").first.inner_text()
