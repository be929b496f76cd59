import csv
import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from stepeval_ext.core.outcomes import Outcome
from tests.support import browser
from tests.support.boards import ITEMS, add_run, board, declare, judged, reported
from tests.support.records import WER, grid, whole_task
from tests.support.report_pages import OUTAGE, choose

chromium, page = browser.chromium, browser.page
MARKUP = '=1+1 <img src="x" onerror="alert(1)"></script> [a](b) *c* | $d$ {{ 7 }} &#%41'
EMOTION = "Step-Audio-Edit: emotion"
SUBSET = f"{EMOTION}, on a subset (12 of 100 rows)"


def expect_names(page, *names, table=".scores"):
    expect(page.locator(f"{table}:visible tbody th bdi")).to_have_text(list(names))


def column(page, number):
    return page.locator(f".scores:visible td:nth-child({number}) bdi").all_inner_texts()


def test_markup_is_text_on_the_page_in_its_address_and_in_every_file(page):
    items = grid(texts=8, speakers=1, labels=("happy", MARKUP), langs=["en"])
    add_run(MARKUP, judged(12, items, name=MARKUP), folder="a")
    add_run("plain", judged(11, items, name=MARKUP), folder="b")
    add_run("long" * 40, judged(9, items, name=MARKUP, signed={"task": MARKUP + "!"}), folder="c")
    reported("results_1.json", MARKUP, {f"{MARKUP}?": {MARKUP: 1}})
    Path("runs/<b>.json").write_text("[")
    Path("info.json").write_text(json.dumps({MARKUP: {"title": MARKUP, "description": MARKUP}}))
    (ranking,) = board("--title", MARKUP, "--task_info", "info.json")["rankings"]
    assert (ranking["task"], ranking["systems"][1]["tied_with"]) == (MARKUP, [MARKUP])

    page.set_viewport_size(browser.PHONE)
    page.goto(Path("site/index.html").absolute().as_uri())
    page.get_by_role("link", name=MARKUP).click()
    choose(page, "Label", MARKUP)
    page.reload()
    expect(page.locator(".view:visible")).to_contain_text(f"for the label {MARKUP}, on 8 rows")
    expect_names(page, MARKUP, "plain")
    headings = page.locator(":is(h1, h2, header > h2 + p):visible")
    expect(headings).to_have_text([MARKUP, MARKUP, MARKUP, "Skipped files", "How to read this"])
    assert f"Its signature is of the task {MARKUP}!." in page.inner_text("main")
    assert page.locator("main img, main b, main script").count() == 0
    assert not browser.scrolls_sideways(page)

    markdown = Path("site/leaderboard.md").read_text(encoding="utf-8")
    shown = MarkdownIt("commonmark").enable("table").render(markdown)
    assert not [tag for tag in ("<img", "<a ", "<em>", "<b>", "</script") if tag in shown]
    for place in ("<h1>%s</h1>", "<h2>%s</h2>", "<td>%s</td>", "of the task %s!."):
        assert place % MARKUP in html.unescape(shown)
    with Path("site/leaderboard.csv").open(encoding="utf-8") as file:
        texts = {(row["task"], row["label"], row["system"]) for row in csv.DictReader(file)}
    assert (f"'{MARKUP}",) * 3 in texts


LONG = "acme/" + "a_long_checkpoint_name_" * 5
ENGLISH = [item for item in ITEMS if item.lang == "en"]


def write_messy_runs():
    def part(items, right=100, **row_filter):
        signed = {"data": judged(0).signature.data, "row_filter": row_filter}
        filtered = len(items) if row_filter else None
        return judged(right, items, signed=signed, total_items=100, filtered_items=filtered)

    metrics = [WER, *(replace(WER, name=f"a_metric_with_a_long_name_{n}") for n in range(12))]
    values = [{metric.name: 10_000.0 * n for metric in metrics} for n in range(4)]
    outcomes = [Outcome(i.id, None, values=v) for i, v in zip(ENGLISH, values, strict=False)]
    wide = whole_task(ENGLISH[:4], outcomes, "my_words", metrics)
    add_run("real", judged(30), day=1)
    # It is second on all the rows, and last on the sad ones.
    add_run(LONG, judged(60, sorted(ITEMS, key=lambda item: item.label)), wide, folder="long")
    add_run("lenient", judged(99, signed={"judge": "my.py:Kind:code=9f3ab2c41d07"}), day=9)
    add_run("copy", judged(20, ITEMS[:20]), day=9)
    for n in range(5):
        add_run(f"few {n}", part(ITEMS[:12], right=12 - n))
    add_run("TRIAL", judged(8, ITEMS[:8], signed={"trial": True, "judge": "acoustic:1"}))
    add_run("limited", part(ITEMS[:10]))
    add_run("english", part(ENGLISH, lang=("en",)))
    add_run("sad", part([item for item in ITEMS if item.label == "sad"], label=("sad",)))
    add_run("short", judged(40, iterations=(1,)))
    add_run("stopped", replace(part(ITEMS[:30]), signature=stopped(part(ITEMS[:30]).signature)))
    add_run("gaps", judged(90, failed={(n, 3): OUTAGE for n in range(5)}))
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


@pytest.mark.parametrize("size", [{"width": 1280, "height": 800}, browser.PHONE], ids=str)
def test_a_visitor_finds_the_best_at_a_label_and_shares_the_view(page, published, size):
    page.set_viewport_size(size)
    page.goto(published)
    assert (page.title(), page.inner_text("h1")) == ("Our voices · stepeval", "Our voices")
    few = [f"few {n}" for n in range(5)]
    expect_names(page, "real", LONG, "short", *few)
    expect(page.locator(".above a")).to_have_text([EMOTION, SUBSET, "My words"])
    assert [text[:4] for text in column(page, 2)[:4]] == ["70.0", "60.0", "40.0", ""]
    expect(page.locator(".scores:visible tbody tr").nth(2)).to_contain_text("at iteration 1")
    expect(page.locator(".more-columns:visible")).to_contain_text("more columns →")
    for first in (["few 0", "few 1"], ["few 4", "few 3"]):
        page.locator(".scores:visible").get_by_role("button", name="Accuracy").nth(1).click()
        assert page.locator(".scores:visible tbody th").all_inner_texts()[:2] == first
    assert not browser.scrolls_sideways(page)

    page.get_by_role("link", name=EMOTION, exact=True).click()
    expect_names(page, "real", LONG, "short")
    expect(page.locator(".view:visible")).to_contain_text("on 100 rows of the benchmark's own data")
    choose(page, "Label", "sad")
    expect_names(page, "sad", "real", "short", LONG)
    choose(page, "Language", "English")
    expect_names(page, "english", "real", "short", LONG)
    assert [text.split()[0] for text in column(page, 3)] == ["100.0", "72.0", "40.0", "20.0"]
    choose(page, "Score", "Accuracy at iteration 3")
    expect_names(page, "english", "real", LONG)
    page.get_by_role("button", name="Accuracy").click()
    page.keyboard.press("Enter")
    expect_names(page, LONG, "real", "english")
    assert not browser.scrolls_sideways(page)

    link = page.url
    page.go_back()
    expect_names(page, "english", "real", "short", LONG)
    page.goto("about:blank")
    page.goto(link)
    expect_names(page, LONG, "real", "english")
    expect(page.locator("[aria-sort=ascending]")).to_contain_text("Accuracy")
    chosen = [EMOTION, "English", "sad", "Accuracy at iteration 3"]
    expect(page.locator("option:checked")).to_have_text(chosen)

    choose(page, "Task", SUBSET)
    expect(page.locator("section h2:visible")).to_have_text(SUBSET)
    expect_names(page, *few)
    ties = page.locator(".scores:visible details").first
    assert ties.inner_text() == "few 1, few 2, few 3 and 1 more"
    ties.locator("summary").click()
    assert ties.inner_text().endswith("few 4")

    page.get_by_role("link", name="Report of few 1").click()
    expect(page.locator("h1")).to_have_text("few 1")
    page.get_by_role("link", name="Leaderboard").click()
    expect(page.locator("section h2:visible")).to_have_text("All tasks")


def test_every_other_run_is_listed_once_with_a_plain_reason_and_the_data_downloads(page, published):
    page.goto(f"{published}#task=step_audio_edit_emotion&label=none+such")
    expect(page.locator("#summary")).to_have_text(
        "19 results from 17 runs, on 2 tasks: 10 ranked and 9 not ranked."
    )
    expected = {
        "TRIAL": "This is a trial: a demonstration that runs offline",
        "copy": "It ran on a smaller set of data: 20 rows, where the benchmark has 100.",
        "english": "It has only the rows in English.",
        "gaps": "Only 95% of its clips at iteration 3 could be scored, and a ranking needs 98%.",
        "lenient": "It was scored with the judge my.py:Kind, and the ranking with the judge gemini",
        "limited": "It has 10 of the task's 100 rows.",
        "real": "A newer run of the same system, from 2026-03-02, replaces it.",
        "sad": "It has 50 of the task's 100 rows. It took only rows with the label sad.",
        "stopped": "It was tested against a baseline, and ended after 30",
    }
    expect_names(page, *expected, table=".list")
    reasons = page.locator(".list td:nth-child(2) bdi").all_inner_texts()
    for reason, start in zip(reasons, expected.values(), strict=True):
        assert reason.startswith(start)
    assert page.locator(".list").get_by_role("link").count() == len(expected)
    shown = page.inner_text("main")
    assert "the percentage of clips in which the judge hears that emotion" in shown
    assert not re.search(r"[0-9a-f]{8}|group \d|step_audio_edit|min_coverage", shown)

    page.set_viewport_size(browser.PHONE)
    site = Path(url2pathname(urlsplit(published).path)).parent
    for name in ("leaderboard.csv", "leaderboard.json"):
        file = browser.download(page.get_by_role("link", name=name))
        assert (file.name, file.read_bytes()) == (name, (site / name).read_bytes())


@pytest.mark.skipif(browser.IS_FIREFOX, reason="Playwright cannot turn its scripts off")
def test_without_scripts_the_overview_and_each_main_ranking_show(chromium, published):
    with chromium.new_context(java_script_enabled=False, offline=True) as context:
        page = context.new_page()
        page.goto(published)
        headings = page.locator("section:has(.scores:visible) h2").all_inner_texts()
        assert headings == ["All tasks", EMOTION, SUBSET, "My words"]


def test_runs_on_a_copy_alone_do_not_take_the_benchmarks_name():
    add_run("copy", judged(20, ITEMS[:20]))
    board()
    page = Path("site/index.html").read_text(encoding="utf-8")
    assert f">{EMOTION}, on other data</h2>" in page
    assert "They have 20 rows, and it has 2,000." in page
